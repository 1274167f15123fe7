"""The Task, what it sees, and the one loop that runs it on any back end. No ROS."""
