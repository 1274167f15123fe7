"""The parts of a task that its file can state: signals, observation, action, ends, reward and reset."""
