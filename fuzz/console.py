"""Fuzz the console's server: `python fuzz/console.py recorded|live [libFuzzer flags]`.

`live` also mutates what an environment publishes. It joins no ROS graph, so no order reaches a robot.
"""

import asyncio
import json
import os
import re
import time
from types import SimpleNamespace

import atheris
from aiohttp.test_utils import TestClient, TestServer

os.environ["ROS_PYTHON_CHECK_FIELDS"] = "1"  # a message then takes only what could have arrived

from json_harness import HOME, bag, copied, fuzz

with atheris.instrument_imports(include=["rtrl_ros"]):
    from diagnostic_msgs.msg import DiagnosticStatus, KeyValue
    from sensor_msgs.msg import Image

    from rtrl_ros.msg import Step
    from rtrl_ros.record.bag.reader import Bag
    from rtrl_ros.record.bag.runs import parse_run
    from rtrl_ros.ros.codec import serialize
    from rtrl_ros.ros.steps import TASK
    from rtrl_ros.tools.console.listener import ORDERS
    from rtrl_ros.tools.console.live import Live
    from rtrl_ros.tools.console.recorded import Recorded
    from rtrl_ros.tools.console.robot_view import RobotView
    from rtrl_ros.tools.console.server import make_app

HEADERS = {"Host": "localhost:1", "Origin": "http://localhost:1", "Sec-Fetch-Site": "none"}


def serve(robots, bags):
    """Returns a function that sends a request to this server, and gives the status of the answer."""
    loop = asyncio.new_event_loop()
    client = TestClient(TestServer(make_app("right", robots, bags)), loop=loop)
    loop.run_until_complete(client.start_server())

    async def ask(method, path, query, headers):
        try:  # the path is always one on the server above
            query, path = {k: str(v) for k, v in query.items()}, re.sub("/+", "/", f"/{path}")
            request = client.request(method, path, params=query, headers=headers, allow_redirects=False)
            async with request as response:
                status, body = response.status, await response.read()
        except (ValueError, TypeError):  # no client can send it
            return None
        assert status < 500 and (status != 200 or query.get("token") == "right" or "token=right" in path)
        if body and response.content_type == "application/json":
            json.loads(body, parse_constant=refuse_constant)
        return status

    return lambda *request: loop.run_until_complete(ask(*request))


def refuse_constant(constant):
    raise AssertionError(f"a browser cannot parse {constant}")


def recorded():
    bags = Recorded(str(copied(bag("arm_pick_camera"))), None)
    query, ask = {"token": "right", "id": bags.episodes()[0]["id"], "first": "0"}, serve(None, bags)
    paths = {"GET": ["", "api/about", "api/progress", "api/episodes", "api/episode", "api/frames"]}
    paths["POST"] = ["api/episode/success", "api/episode/drop"]
    seeds = [[method, path, query, HEADERS] for method in paths for path in paths[method]]
    return seeds, lambda request: ask(*request)


def live():
    async def call(namespace, order, timeout_s):
        assert order in ORDERS
        return True, order

    os.environ["XDG_STATE_HOME"] = str(HOME / "state")  # for the emergency stop's latch
    listener = SimpleNamespace(scope="/arm", domain_id=0, namespaces=["/arm"], views={}, call=call)
    robots = Live(listener)
    ask = serve(robots, None)

    def check(document):
        request, description, status, report, steps, frame = document
        try:
            json.dumps([status, report, steps], ensure_ascii=False).encode()
            values = [KeyValue(key=key, value=value) for key, value in report["values"].items()]
            report = DiagnosticStatus(**report | {"values": values})
            steps, frame = [Step(**step) for step in steps], serialize(Image(**frame))
        except (AssertionError, OverflowError, TypeError, ValueError):  # no such message exists
            return
        view = listener.views["/arm"] = RobotView("/arm", parse_run(json.dumps(description), TASK))
        now_s = time.monotonic()
        view.on_status(str(status), now_s), view.on_event(str(status), now_s)
        view.on_diagnostics([report], now_s)
        for step in steps:
            view.on_step(step, now_s)
        for camera in view.cameras.values():
            camera.receive(frame, now_s)
        robots.state("", "", 0)  # the server would hide the place of an error
        assert ask("GET", "api/live", {"token": "right"}, HEADERS) == 200
        method, path, query, headers = request
        ask(method, path, {"seen": now_s} | query, headers)

    (_, _, text), *_ = Bag(bag("dxl_reacher_camera")).texts(TASK)
    description = json.loads(text) | {"run": "r"}
    values = {"state": "running", "waits_for_person": "false"}
    report = {"name": "rtrl_ros: robot", "message": "ok", "hardware_id": "/arm", "values": values}
    step = {"run": "r", "episode": 1, "reward": 0.5, "overrun": 0.0, "takeover": True}
    step |= {name: [0.5] for name in ("observation", "action", "applied", "applied_action")}
    steps = [step | {"index": 1, "cause": ""}, step | {"index": 2, "cause": "success"}]
    frame = {"height": 2, "width": 2, "encoding": "rgb8", "step": 6, "data": [9] * 12}
    query = {"token": "right", "robot": "/arm", "run": "r", "after": "0"}
    requests = [["GET", path, query, HEADERS] for path in ("api/live", "api/progress")]
    requests += [["POST", f"api/live/{order}", query, HEADERS] for order in ORDERS]
    requests.append(["POST", "api/live/confirm", query | {"seen": "1.5"}, HEADERS])
    seeds = [[request, description, "running", report, steps, frame] for request in requests]
    return seeds, check


if __name__ == "__main__":
    fuzz(recorded, live)
