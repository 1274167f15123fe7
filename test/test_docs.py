"""The manual's examples run, its task files load, and its links lead somewhere."""

import contextlib
import re
import subprocess
import sys
from pathlib import Path

import gymnasium
import pytest

from rtrl_ros.remote.server import serve_in_background

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", page.read_text(), re.MULTILINE | re.DOTALL)


def pages_with(language):
    return pytest.mark.parametrize(
        "page", [p for p in PAGES if blocks(p, language)], ids=lambda page: page.name
    )


@pytest.mark.timeout(480)  # a page that trains can take minutes on a busy machine
@pages_with("python")
def test_the_python_of_a_page_runs(page, tmp_path):
    code = "\n".join(blocks(page, "python"))
    with contextlib.ExitStack() as stack:
        if (default := "tcp://127.0.0.1:5555") in code:
            env = stack.enter_context(gymnasium.make("rtrl_ros/DoublePendulum-v0", lockstep=True))
            code = code.replace(default, stack.enter_context(serve_in_background(env, "tcp://127.0.0.1:0")))
        (tmp_path / "page.py").write_text(code)
        result = subprocess.run([sys.executable, "page.py"], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(
    "task", [t for page in PAGES for t in blocks(page, "yaml") if re.search("^dt:", t, re.M)], ids=len
)
def test_a_whole_task_file_builds(task, tmp_path):
    (tmp_path / "task.yaml").write_text(task)
    assert gymnasium.make("rtrl_ros/Task-v0", config=tmp_path / "task.yaml").action_space.shape


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links(page):
    for target, _, anchor in re.findall(r"\]\((?!http)([^)#]*)(#([^)]*))?\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)$", file.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in headings]
