"""Simulated passes with known truth."""
