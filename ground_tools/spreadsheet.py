"""Keeps text as text in the CSV files that people open in spreadsheets."""

from __future__ import annotations


def spreadsheet_text(text: str) -> str:
    """Returns the text, behind an apostrophe if a spreadsheet would take it for a formula."""
    return "'" + text if text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r")) else text
