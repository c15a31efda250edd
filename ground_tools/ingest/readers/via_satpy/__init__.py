"""Products that satpy reads for us, from their files or from a satpy Scene."""
