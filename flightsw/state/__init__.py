"""What the parts of a run share."""
