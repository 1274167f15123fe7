"""Recording a run to a rosbag, and using it again."""

from rtrl_ros.record.episode import Episode, episodes
from rtrl_ros.record.storage import BagError

__all__ = ["BagError", "Episode", "episodes"]
