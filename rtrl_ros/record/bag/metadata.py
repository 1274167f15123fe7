"""A bag's `metadata.yaml`, and the QoS of its topics, in the newest form that Humble's rosbag2 reads too."""

import io
import os
from collections import Counter
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from rtrl_ros.record.bag.bounded_yaml import load_yaml
from rtrl_ros.record.bag.reader import METADATA, Bag
from rtrl_ros.record.bag.storage import Contents, Topic
from rtrl_ros.system.files import replacing
from rtrl_ros.system.ros_wheels import installed_release

_FOREVER = {"sec": 9223372036, "nsec": 854775807}
_KEEP_LAST = _RELIABLE = _TRANSIENT_LOCAL = _AUTOMATIC = 1  # rmw's numbers
_BEST_EFFORT = _VOLATILE = 2


def qos_text(reliable: bool, latched: bool) -> str:
    profile = {
        "history": _KEEP_LAST,
        "depth": 1 if latched else 100,
        "reliability": _RELIABLE if reliable else _BEST_EFFORT,
        "durability": _TRANSIENT_LOCAL if latched else _VOLATILE,
        "deadline": {**_FOREVER},  # copies, or YAML would write aliases
        "lifespan": {**_FOREVER},
        "liveliness": _AUTOMATIC,
        "liveliness_lease_duration": {**_FOREVER},
        "avoid_ros_namespace_conventions": False,
    }
    return _yaml([profile])


def write_metadata(folder: Path) -> None:
    """Of the files that the folder has now. What they cannot tell is kept from the metadata before."""
    bag = Bag(folder)
    parts = [file.contents for file in bag.files]
    counts = sum((Counter(part.counts) for part in parts), Counter())
    filled = [part for part in parts if any(part.counts.values())] or [Contents()]
    whole = Contents({}, counts, min(part.start_ns for part in filled), max(part.end_ns for part in filled))
    earlier = bag.information
    custom_data = earlier["custom_data"] if isinstance(earlier.get("custom_data"), dict) else {}
    information = {
        "version": 8,
        "storage_identifier": "mcap",
        **_extent(whole),
        "topics_with_message_count": [
            {"topic_metadata": _topic_metadata(topic), "message_count": counts[name]}
            for name, topic in sorted(bag.topics.items())
        ],
        # Of whole files or messages. Chunks are MCAP's own affair.
        **{key: earlier.get(key, "") for key in ("compression_format", "compression_mode")},
        "relative_file_paths": [file.path.name for file in bag.files],
        "files": [{"path": file.path.name, **_extent(file.contents)} for file in bag.files],
        "custom_data": custom_data | {"rtrl_dropped_messages": str(bag.dropped_messages())},
        "ros_distro": earlier.get("ros_distro") or os.environ.get("ROS_DISTRO") or installed_release(),
    }
    with replacing(folder / METADATA) as draft:
        draft.write_text(_yaml({"rosbag2_bagfile_information": information}), "utf-8")


def _extent(contents: Contents) -> dict[str, Any]:
    return {
        "duration": {"nanoseconds": contents.end_ns - contents.start_ns},
        "starting_time": {"nanoseconds_since_epoch": contents.start_ns},
        "message_count": sum(contents.counts.values()),
    }


def _topic_metadata(topic: Topic) -> dict[str, Any]:
    profiles = load_yaml(topic.qos.encode(), f"the QoS of {topic.name}")
    return {
        "name": topic.name,
        "type": topic.type_name,
        "serialization_format": "cdr",
        "offered_qos_profiles": _yaml(profiles) if profiles else "",
        "type_description_hash": topic.type_hash,
    }


def _yaml(value: Any) -> str:
    yaml, text = YAML(pure=True), io.StringIO()
    yaml.width = 4096
    yaml.dump(value, text)
    return text.getvalue()
