"""The recipe for the three-band MLP, and its training pixels."""
