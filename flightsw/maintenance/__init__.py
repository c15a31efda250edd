"""What an operator does on a unit with no pass."""
