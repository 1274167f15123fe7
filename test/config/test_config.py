"""Task files as people type them: each loads the same, or says what is wrong and where.

`python test/config/test_config.py` brings the tables of docs/task-file.md up to date.
"""

import json
import math
import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rtrl_ros.cli.options import yaml_settings
from rtrl_ros.config import actuator, bundled_tasks, load_config, model, sensor, teleop, terms
from rtrl_ros.config.code import load_code
from rtrl_ros.config.values import Section
from rtrl_ros.errors import ConfigError

PAGE = Path(__file__).parents[2] / "docs/task-file.md"
TASK = """\
dt: 0.01
sensors:
  arm:
    topic: joint_states
    type: sensor_msgs/msg/JointState
    joints: [a, b]
    fields: [position]
actuators:
  arm:
    topic: commands
    type: std_msgs/msg/Float64MultiArray
    low: [-1, -1]
    high: [1, 1]
    stop: zero
"""
END = "    stop: zero\n"
TWIN = "  twin: {topic: /commands, type: std_msgs/Float64, low: 0, high: 1, stop: zero}\n"


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    path = tmp_path_factory.mktemp("config") / "arm.yaml"

    def load(text, encoding="utf-8", **overrides):
        path.write_bytes(text.encode(encoding))
        return load_config(path, **overrides)

    return load


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("/msg/", "/"),
        ("/msg/", "::msg::"),
        ("/msg/", ".msg."),
        ("0.01", "1e-2"),
        ("0.01", "'0.01'"),
        ("\n", "\r\n"),
        ("\n", "  # °\n"),
        ("dt:", "\ufeffdt:"),
        ("dt:", "---\ndt:"),
        ("[position]", "position"),
        ("[1, 1]", "[1,1]"),
        ("[-1, -1]", "[-1,-1]"),
        ("[1, 1]", "\n      - +1\n      - 1."),
        (END, END + "reward:\nreset:\nrequire:\nparams:\n"),
        (END, END + "use_sim_time: off\nfollow_sensor: Yes\nepisode_steps: null\n"),
        ("    low: [-1, -1]\n", "    <<: {low: [-1, -1], high: [9, 9]}\n"),
    ],
)
def test_another_spelling_loads_the_same(load, old, new):
    assert load(TASK.replace(old, new)).as_plain() == load(TASK).as_plain()


def test_commas_need_no_space_where_the_count_is_plain(load):
    tight = TASK.replace("[-1, -1]", "[0,0]").replace("[1, 1]", "[1,5]")
    assert load(tight + "    joints: [a, b]\n    values: [0,1]").actuators["arm"].high == [1, 5]
    assert load(TASK.replace("[position]", "[position]\n    shape: [1,2]")).sensors["arm"].shape == [1, 2]
    bounded = TASK.replace("[position]", "[position]\n    bounds: {position: {low: [-2,-2], high: [2,2]}}")
    assert load(bounded).sensors["arm"].bounds["position"].high == [2, 2]
    assert load(TASK + "reward: {near: {distance: arm, to: [0,0]}}").reward["near"].to == [0, 0]
    twins = load(TASK.replace("[-1, -1]", "[0,0]").replace("[1, 1]", "[1,1]") + "    max_rate: [2,2]")
    assert (twins.actuators["arm"].high, twins.actuators["arm"].max_rate) == ([1, 1], [2, 2])
    compact = json.dumps(load(TASK + "    max_rate: [1, 5]").as_plain(), separators=",:")
    assert load(compact.replace("[1.0,5.0]", "[1,5]")).actuators["arm"].max_rate == [1, 5]


def test_a_setting_on_the_command_line_reads_as_in_the_file():
    settings = yaml_settings("--set", ["params={home: [-1,2], note: }", "sensors={arm: {joints: [01, on]}}"])
    assert settings == {
        "params": {"home": [-1, 2], "note": None},
        "sensors": {"arm": {"joints": ["01", "on"]}},
    }


@pytest.mark.parametrize("stop", ["keep", "{hold: arm.position}\n    max_rate: 1"])
def test_a_twist_cannot_stop_at_its_present_speed(load, stop):
    with pytest.raises(ConfigError, match="does not stop a robot"):
        load(TASK.replace("std_msgs/msg/Float64MultiArray", "geometry_msgs/Twist").replace("zero", stop))


def test_a_switch_may_be_given_true_and_false(load):
    config = load(
        TASK.replace("[position]", "[position]\n    event: {initial: off}") + "    values: [false, true]"
    )
    assert (config.sensors["arm"].event.initial, config.actuators["arm"].values) == ([0], [0, 1])


def test_a_relative_module_is_refused():
    with pytest.raises(ConfigError, match=r"module:Name or file\.py:Name"):
        load_code("./tasks:Reach")


def test_utf16_loads_the_same(load):
    assert load(TASK, "utf-16").as_plain() == load(TASK).as_plain()


def test_an_anchor_can_be_merged_and_overridden(load):
    text = (
        TASK.replace("actuators:\n  arm:", "actuators:\n  arm: &arm") + "  twin: {<<: *arm, topic: other}\n"
    )
    twin = load(text).actuators["twin"]
    assert (twin.topic, twin.high) == ("other", [1, 1])


def test_joint_names_keep_their_spelling(load):
    names = ["1", "01", "1.10", "1e3", "on", "true", "2020-01-01"]
    assert load(TASK.replace("[a, b]", f"[{', '.join(names)}]")).sensors["arm"].joints == names


def test_no_is_false_in_params_too(load):
    assert load(TASK + "params: {loud: no, word: 'no'}").params == {"loud": False, "word": "no"}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("joints:", "joint:", "line 6: sensors.arm.joint: unknown key. Did you mean 'joints'?"),
        (END, END + "sync: amr", "line 15: sync: 'amr' is no sensor. Did you mean 'arm'?"),
        (END, END + "dt: 1", "line 15: dt: the key is given twice, first on line 1"),
        ("    joints", "\tjoints", "line 6: .*spaces, not tabs"),
        ("topic: commands", "topic:commands", "line 11: .*no plain space"),
        ("[a, b]", "[a, b", "line 7: .*began on line 6"),
        ("[a, b]", "a, b", r"line 6: sensors.arm.joints: a list needs brackets: \[a, b\]"),
        ("[a, b]", "[a, a]", "line 6: .*names 'a' twice"),
        ("0.01", "0,01", "line 1: dt: needs a number with a decimal point"),
        ("0.01", "10ms", "line 1: dt: .*no unit"),
        ("0.01", ".nan", "line 1: dt: .*finite"),
        ("0.01", "yes", "line 1: dt: needs a number, not true or false"),
        ("[1, 1]", "[on, 1]", "line 13: actuators.arm.high.0: needs a number"),
        ("[1, 1]", "[1,5, 1,5]", "line 13: actuators.arm.high: '1,5' is ambiguous"),
        ("[-1, -1]", "[-0,5]", "line 12: actuators.arm.low: '-0,5' is ambiguous"),
        ("[-1, -1]\n    high: [1, 1]", "[0,0]\n    high: [1,5]", "line 13: .*high: '1,5' is ambiguous"),
        ("[-1, -1]\n    high: [1, 1]", "[-2,0]\n    high: [2,0]", "line 12: .*low: '-2,0' is ambiguous"),
        ("[-1, -1]\n    high: [1, 1]", "0\n    high: [1,5]", "line 13: .*write 1.5 for one number, or 1, 5"),
        (END, END + "    max_rate: [1,5]", "line 15: actuators.arm.max_rate: '1,5' is ambiguous"),
        (END, END + "    max_rate: [1,5e-1]", "line 15: .*'1,5e-1' is ambiguous"),
        (END, END + "reward: {near: {distance: arm, to: [1,5]}}", "line 15: reward.near.to: '1,5' is"),
        (END, END + "params: {gain: 1,5}", "line 15: params: '1,5' is ambiguous"),
        ("[position]", "[position]\n    bounds: {position: {high: [1,5]}}", "line 8: .*'1,5' is ambiguous"),
        ("[position]", "[position]\n    bounds: {position: {high: 1,5}}", "line 8: .*'1,5' is ambiguous"),
        (END, END + "reset: {timeout:5}", "line 15: reset.timeout:5: .*space after the colon"),
        (END, END + "episode_steps: 1,000", "line 15: episode_steps: needs a whole number"),
        (END, END + "require: {topic: a}", "line 15: require: needs a list"),
        ("[1, 1]", "[1]", "line 13: actuators.arm.high: has 1 values, but low has 2"),
        ("[1, 1]", "[1, -2]", "line 12: actuators.arm.low.1: -1.0 is above high"),
        (END, END + "    max_rate:\n", "line 15: actuators.arm.max_rate: has no value"),
        (END, END + "    takeover: {topic: /commands}", "line 15: .*takeover.topic: must differ"),
        ("  arm:\n    topic: commands", TWIN + "  arm:\n    topic: commands", "line 10: .*'twin' commands"),
        pytest.param("joint_states", "x" * 300, "line 4: .*at most 200", id="long name"),
        (END, "", "line 9: actuators.arm: needs a stop"),
        ("zero", "FILL_IN", "line 14: actuators.arm.stop: replace FILL_IN"),
        ("zero", "[0, x]", r"line 14: actuators.arm.stop.1: needs a number[^\n]*$"),
        ("zero", "{hol: arm.position}", "line 14: actuators.arm.stop.hol: .*Did you mean 'hold'"),
        ("zero", "{hold: arm.position}", "line 14: .*hold needs max_rate"),
        ("dt: 0.01\n", "", "dt: this key is required"),
        (TASK, "", "a task needs the keys"),
        (END, END + "params: {a: !!python/name:os.system }", "line 15: cannot be read as YAML"),
        (END, END + "params: {a: !!set {b}}", "line 15: params.a: may hold numbers"),
        (END, END + "params: &p {a: *p}", "line 15: .*nests deeper than 32"),
        pytest.param(END, END + "params: " + "[" * 100, "line 15: .*nests deeper than 32", id="deep"),
        pytest.param(END, END + "params: [" + "1, " * 300_000, "line 15: .*at most 10000 values", id="long"),
        pytest.param(END, END + "#" * 2_000_000, "at most 1048576 bytes", id="huge"),
    ],
)
def test_a_mistake_is_named_with_its_place(load, old, new, message):
    with pytest.raises(ConfigError, match=r"arm\.yaml.*" + message):
        load(TASK.replace(old, new))


@pytest.mark.parametrize("level", ["[{0}, {0}, {0}, {0}]", "{{<<: [{0}, {0}, {0}, {0}]}}"])
def test_an_alias_bomb_is_refused(load, level):
    levels = "".join(f"  a{n + 1}: &a{n + 1} {level.format(f'*a{n}')}\n" for n in range(14))
    with pytest.raises(ConfigError, match="at most 10000 values"):
        load(TASK + "params:\n  a0: &a0 {x: 1}\n" + levels)


def test_another_encoding_is_refused(load):
    with pytest.raises(ConfigError, match="Save the file as UTF-8"):
        load(TASK + "# 90°, or so", "cp1252")


@given(st.integers(0, len(TASK)), st.integers(0, 8), st.text("\n\t :,-[]{}&*!#'\"<|>%?01ey\0é", max_size=4))
def test_no_slip_of_the_hand_gives_another_error(load, start, length, typed):
    try:
        config = load(TASK[:start] + typed + TASK[start + length :])
    except ConfigError as error:
        assert "arm.yaml" in str(error)
    else:
        assert load_config(config.as_plain()).model_dump() == config.model_dump()


def test_a_keyword_is_blamed_and_not_the_file(load):
    with pytest.raises(ConfigError, match=r"^override: episode_step: .*'episode_steps'"):
        load(TASK, episode_step=3)
    with pytest.raises(ConfigError, match=r"^override: config: unknown key"):
        load(TASK, config=3)
    with pytest.raises(ConfigError, match="Did you mean 'double_pendulum'"):
        load_config("double_pendulm")


def test_a_dict_may_hold_arrays_but_not_itself(load):
    task = load(TASK).as_plain()
    task["actuators"]["arm"]["high"] = np.array([2.0, 3.0])
    assert load_config(task).actuators["arm"].high == [2, 3]
    task["params"] = task
    with pytest.raises(ConfigError, match="nests deeper"):
        load_config(task)


def example():
    return re.search(r"```yaml\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL)[1]


def test_a_task_survives_json(load):
    odd = (
        TASK + "params: {far: .inf, day: 2020-01-01, ids: {1: [x, null]}}\nswitch_interval: null\nsync: false"
    )
    for config in (load(odd), load(example()), *map(load_config, bundled_tasks())):
        assert load_config(json.loads(json.dumps(config.as_plain()))).model_dump() == config.model_dump()
    assert load_config(load(odd).as_plain()).params["far"] == math.inf


SECTIONS = {
    name: kind
    for name, kind in (vars(model) | vars(actuator) | vars(sensor) | vars(terms) | vars(teleop)).items()
    if isinstance(kind, type) and issubclass(kind, Section) and kind not in (Section, terms.Term)
}


def table(section):
    rows = ["| Key | Default | Meaning |", "|---|---|---|"]
    for key, field in section.model_fields.items():
        has_default = isinstance(field.default, str | float | int | list) and field.default not in ("", [])
        default = (
            "required" if field.is_required() else f"`{json.dumps(field.default)}`" if has_default else ""
        )
        rows.append(f"| `{field.alias or key}` | {default} | {field.description} |")
    return "\n".join(rows) + "\n"


def page_with_fresh_tables():
    return re.sub(
        r"<!-- keys of (\w+) -->\n(\|.*\n)*",
        lambda match: f"<!-- keys of {match[1]} -->\n{table(SECTIONS[match[1]])}",
        PAGE.read_text(encoding="utf-8"),
    )


def test_the_reference_page_is_up_to_date():
    page = PAGE.read_text(encoding="utf-8")
    assert set(re.findall(r"<!-- keys of (\w+) -->", page)) == set(SECTIONS)
    assert page == page_with_fresh_tables(), "run: python test/config/test_config.py"


if __name__ == "__main__":
    PAGE.write_text(page_with_fresh_tables(), encoding="utf-8")
