"""Data only: profiles, cost tables and model bundles."""
