"""Every outside reading: simulated, real or recorded."""
