"""The recipes for optical sensors, and their training images."""
