"""What a mission control system exchanges with us: XTCE, contact tables and packets over UDP."""
