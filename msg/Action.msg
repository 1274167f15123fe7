# The answer of an agent that is a ROS node. Copy the first three fields from the Step that it answers.

string run
uint64 episode
uint64 index

float64[] action          # flattened in the order of the action space
