"""The `flightsw` command: one module for each of its commands."""
