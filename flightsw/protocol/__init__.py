"""The wire formats, shared with the ground."""
