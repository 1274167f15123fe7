"""What chooses the actions: agents in Python, and trained policies."""
