"""Stage 6: turns the map and its scores into alerts, chips and packets."""
