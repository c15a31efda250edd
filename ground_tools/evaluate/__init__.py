"""Scores what the flight loop sends, beside its peers."""
