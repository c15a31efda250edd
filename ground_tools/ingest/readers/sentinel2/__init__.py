"""Sentinel-2 Level 1C and 2A products."""
