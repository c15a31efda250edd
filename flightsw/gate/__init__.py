"""The Physics Gate, with no knowledge of the loop."""
