"""A point cloud's `data` is packed bytes, which must not pass for metres."""

from rtrl_ros.config import TaskConfig

TYPES = ("sensor_msgs/msg/PointCloud2",)


def make(config: TaskConfig, name: str) -> None:
    if any(field.startswith("data") for field in config.sensors[name].fields or ["data"]):
        raise config.error(
            "the points of a PointCloud2 cannot be observed: its data is packed bytes, not metres. "
            "Use the sensor's depth image, or a LaserScan from pointcloud_to_laserscan",
            *("sensors", name, "type"),
        )
