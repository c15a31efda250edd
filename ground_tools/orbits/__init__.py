"""Where a spacecraft is and where it looks, from its orbital elements. Nothing is downloaded."""
