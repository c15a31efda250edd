"""Keeps text as text in the CSV files that people open in spreadsheets."""

from __future__ import annotations


def spreadsheet_text(text: str) -> str:
    """An apostrophe stops a spreadsheet from taking the text for a formula."""
    return "'" + text if text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r")) else text
