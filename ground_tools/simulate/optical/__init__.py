"""Simulated optical scenes."""
