"""The bench unit: the flight loop behind a TCP link. docs/bench-link.md has the protocol."""
