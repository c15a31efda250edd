"""Stage 5: decides what each pixel is, and writes the map."""
