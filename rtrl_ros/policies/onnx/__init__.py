"""Policies in ONNX files: running one, and holding a task against what the file says of itself."""
