"""One module for each suite of `flightsw-ground evaluate`."""
