"""`rtrl init`: drafts a task file from the live ROS graph."""
