"""The Gymnasium ids of this package."""

import gymnasium

# Id → the bundled task file behind it.
BUNDLED = {
    "DoublePendulum-v0": "double_pendulum",
    "URReacher2-v0": "ur_reacher2",
    "URReacher6-v0": "ur_reacher6",
    "DxlReacher-v0": "dxl_reacher",
    "DxlReacherCamera-v0": "dxl_reacher_camera",
    "DxlTracker-v0": "dxl_tracker",
    "CreateMover-v0": "create_mover",
    "CreateDocker-v0": "create_docker",
    "ArmPick-v0": "arm_pick",
    "ArmPickCamera-v0": "arm_pick_camera",
    "ArmInsert-v0": "arm_insert",
    "BaseNavigate-v0": "base_navigate",
}


def register_environments() -> None:
    for name, config in {"Task-v0": None, **BUNDLED}.items():
        gymnasium.register(
            f"rtrl_ros/{name}",
            entry_point="rtrl_ros.env:RealTimeEnv",
            vector_entry_point="rtrl_ros.vector:RealTimeVectorEnv",
            kwargs={"config": config} if config else {},
            nondeterministic=True,
            # Both wrappers would cost every step time, and the environment makes their checks itself.
            order_enforce=False,
            disable_env_checker=True,
        )
