"""The two kinds of bag: one with the Steps of rtrl_ros, and a plain one with only a robot's topics."""
