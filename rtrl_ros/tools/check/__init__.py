"""`rtrl check`: tries a task on the robot, and moves nothing."""
