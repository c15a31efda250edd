"""Stage 1: the sensor's strips become blocks of counts in the ring."""
