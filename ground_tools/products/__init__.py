"""The files that a user gets from a downlink."""
