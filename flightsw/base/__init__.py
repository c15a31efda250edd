"""Helpers that know nothing about fire."""
