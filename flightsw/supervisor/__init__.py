"""Compares readings with limits, and gives the pipeline its orders."""
