"""The lines of a task file that describe an arm's tool: its pose, and an action that moves it."""

from collections.abc import Iterator, Mapping

from rtrl_ros.config.document import FILL_IN
from rtrl_ros.config.urdf import Urdf
from rtrl_ros.tools.init.yaml_text import comment, entry, section

# In the names of the links that descriptions offer as the tool, the best first.
_TOOL_WORDS = ("tcp", "tool0", "tool_frame", "end_effector", "ee_link", "grasp", "tool", "flange", "hand")
_STEP_M = 0.01


def find_tool(urdf: Urdf, joints: list[str]) -> tuple[str, set[str]] | None:
    """The link at the end of the longest chain of `joints`, and that chain's joints. None if it is no arm."""
    paths = {link: urdf.path_to(link) for link in urdf.links}
    chains = {
        link: frozenset(joint.leader for joint in path if joint.kind != "fixed")
        for link, path in paths.items()
    }
    chains = {link: chain for link, chain in chains.items() if len(chain) > 1 and chain <= set(joints)}

    def rank(link: str) -> tuple[int, int, int]:
        word = next((n for n, word in enumerate(_TOOL_WORDS) if word in link.lower()), len(_TOOL_WORDS))
        return -len(chains[link]), word, -len(paths[link])

    arm_links = (link for link in chains if not any(_is_finger(joint) for joint in chains[link]))
    link = min(arm_links, key=rank, default=None)
    return (link, set(chains[link])) if link else None


def _is_finger(joint: str) -> bool:
    return any(word in joint.lower() for word in ("finger", "knuckle", "grip", "jaw"))


def tool_lines(
    urdf: Urdf, joint_sensors: Mapping[str, list[str]], actuators: Mapping[str, list[str]]
) -> Iterator[str]:
    """Both mappings give the joints by name, and an actuator's may be unknown."""
    # A controller's joints tell best where the arm ends.
    for joints in [*actuators.values(), *joint_sensors.values()]:
        link, chain = find_tool(urdf, joints) or ("", set())
        sensor = next((name for name, measured in joint_sensors.items() if chain <= set(measured)), None)
        if link and sensor:
            break
    else:
        return
    pose = {"link": link, "joints": f"{sensor}.position"}
    yield ""
    yield comment("The tool's pose, for `observation`, `reward` and `ends`. See that this is the right link.")
    yield from section("signals", [entry("tool", pose)])

    arm = next((name for name, driven in actuators.items() if chain <= set(driven)), FILL_IN)
    box = {"low": FILL_IN, "high": FILL_IN}
    move = {"cartesian": "tool", "actuator": arm, "step": dict.fromkeys("xyz", _STEP_M), "box": box}
    others = [
        entry(name, {"actuator": name}) for name, driven in actuators.items() if not chain & set(driven)
    ]
    yield ""
    yield comment(
        "To move the tool in steps of 1 cm, uncomment this. The box is x, y and z in the URDF's root."
    )
    yield from map(comment, section("action", [entry("move", move), *others]))
