"""The TensorRT runtime."""
