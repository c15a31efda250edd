"""The serving unit: the flight loop behind a bench link, a camera and a radio. docs/formats.md has the protocols."""
