"""Stage 2: surveys each block, finds the sensor's faults, and says how far each reading can be trusted."""
