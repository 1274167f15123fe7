"""Reads, writes and repairs the files of a rosbag2 folder."""
