"""The bench unit: the flight loop behind a TCP link. docs/bench.md has the protocol."""
