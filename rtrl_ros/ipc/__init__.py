"""How our processes talk: rings and queues in shared memory, and values as bytes."""
