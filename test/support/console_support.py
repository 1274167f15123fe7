"""A running `rtrl console`, and a robot for it to watch."""

import http.client
import json
import subprocess
import sys
from urllib.parse import parse_qs, urlencode, urlsplit

from sensor_msgs.msg import Image

MARKUP = "<img src=x onerror=alert(1)></script>"


class Console:
    def __init__(self, *arguments):
        command = [sys.executable, "-m", "rtrl_ros", "console", *map(str, arguments)]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        self.url = self.process.stdout.readline().split()[-1]
        self.port, (self.token,) = urlsplit(self.url).port, parse_qs(urlsplit(self.url).query)["token"]

    def request(self, method, path, headers=None, **query):
        """The status, the headers and the text."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=30)
        try:
            connection.request(
                method, f"{path}?{urlencode({'token': self.token} | query)}", None, headers or {}
            )
            response = connection.getresponse()
            return response.status, response.headers, response.read().decode()
        finally:
            connection.close()

    def ask(self, path, method="GET", **query):
        status, _, text = self.request(method, f"/api/{path}", **query)
        assert status == 200, text
        return json.loads(text, parse_constant=_no_json)

    def robot(self):
        return self.ask("live")["robot"] or {}

    def order(self, name):
        state = self.ask("live")
        return self.ask(f"live/{name}", "POST", robot=state["robot"]["namespace"], seen=state["time"])

    def close(self):
        self.process.kill()
        self.process.communicate()


def _no_json(constant):
    raise AssertionError(f"a browser cannot parse {constant}")


def red_frame(_number=0):
    return Image(height=8, width=8, encoding="rgb8", step=24, data=bytes([250, 0, 0] * 64))


CAMERA = {"topic": "image", "type": "sensor_msgs/msg/Image", "shape": [8, 8, 3], "timeout": 60}


def filmed_task(arm, **top):
    arm.stream("image", Image, red_frame, hz=20)
    return arm.task(sensors={"eye": CAMERA}, instruction=MARKUP, **top)
