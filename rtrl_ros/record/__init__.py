"""Recording a run to a rosbag, and using it again."""

from typing import TYPE_CHECKING, Any

from rtrl_ros.record.bag.storage import BagError

if TYPE_CHECKING:
    from rtrl_ros.record.episode import Catalog, Episode, episodes

__all__ = ["BagError", "Catalog", "Episode", "episodes"]


def __getattr__(name: str) -> Any:
    """On first use: an environment that only records should not pay for the readers."""
    if name not in __all__:
        raise AttributeError(f"module 'rtrl_ros.record' has no attribute '{name}'")
    from rtrl_ros.record import episode

    return getattr(episode, name)
