"""The bench unit: the flight loop behind a TCP link. docs/formats.md has the protocol."""
