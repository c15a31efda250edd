"""Landsat 8 and 9 products."""
