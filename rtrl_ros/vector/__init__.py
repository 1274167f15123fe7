"""Many environments as one Gymnasium `VectorEnv`."""

from typing import TYPE_CHECKING, Any

from rtrl_ros.vector.batch import BatchEnv

if TYPE_CHECKING:
    from rtrl_ros.vector.robots import RealTimeVectorEnv

__all__ = ["BatchEnv", "RealTimeVectorEnv"]


def __getattr__(name: str) -> Any:
    if name != "RealTimeVectorEnv":
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    from rtrl_ros.vector.robots import RealTimeVectorEnv  # on first use: a batch needs no ROS

    return RealTimeVectorEnv
