"""`rtrl console`: the operator's page. It is a process of its own, and sends the robot no command."""
