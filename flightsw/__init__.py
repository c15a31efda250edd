"""On-board wildfire detection: the software that runs on the unit."""

__version__ = "0.1.0"
