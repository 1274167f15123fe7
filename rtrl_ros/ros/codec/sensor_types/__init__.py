"""Message types that mean more than their fields say. Each file here is found by itself.

A file has `TYPES`, the names that it knows, and `make(config, name)`. That returns the sensor's `Decoder`, or
None to have its fields read as any other type's are.
"""
