"""Imports a user's own ONNX or TFLite model."""
