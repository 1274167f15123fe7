"""An environment on one host, its agent on another. Needs numpy, Gymnasium, msgpack and pyzmq only."""
