geometry_msgs/Point at
float64 width
