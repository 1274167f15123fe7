"""What the operating system is asked for: child processes, files, scheduling and atomic counters."""
