"""The reaction with a 640×480 camera at 30 Hz as the only sensor: with the `dt` of `rtrl init`, and 40 ms."""

import re
import sys

from turns import RTRL, Subject, print_reactions

SECONDS = 4
AGENT = "def act(observation):\n    return [0.5] * 6\n"


def drafted_dt(subject):
    init = subject.start(*RTRL, "init", "draft.yaml", "--namespace", subject.namespace).commands.pop()
    if init.wait():
        sys.exit((subject.folder / "log").read_text())
    return re.search(r"^dt: (\S+)", (subject.folder / "draft.yaml").read_text(), re.MULTILINE)[1]


def drive(subject, dt):
    (subject.folder / "constant.py").write_text(AGENT)
    subject.start(*RTRL, "run", "task.yaml", "--dt", dt, "--agent", "constant.py:act").wait_until_driven()
    subject.take_turn(SECONDS)  # in one piece: in short turns the camera's period could not be measured
    subject.end()
    return subject


if __name__ == "__main__":
    with Subject(30, 0.04, images=True) as fitting:
        dt = drafted_dt(fitting)
        subjects = {f"dt: {dt}": drive(fitting, dt)}
        with Subject(30, 0.04, images=True) as usual:
            print_reactions(subjects | {"dt: 0.04": drive(usual, 0.04)})
