"""A servo on a serial port, with no ROS driver.

It sends a line `POSITION SPEED` for each sample, and takes a line `TORQUE` as a command.
Run it with `rtrl run examples/serial_servo.yaml --agent random`.
"""

import os
import select
import tty

import numpy as np

import rtrl_ros


class SerialServo(rtrl_ros.Communicator):
    def __init__(self, port: str) -> None:
        self.port = port

    def open(self) -> None:
        self.fd = os.open(self.port, os.O_RDWR | os.O_NOCTTY)
        tty.setraw(self.fd)
        self.pending = b""
        self.in_step = False

    def read(self) -> list[float] | None:
        while b"\n" not in self.pending:
            if not select.select([self.fd], [], [], 0.1)[0]:
                return None
            if not (received := os.read(self.fd, 256)):
                raise EOFError(f"{self.port} was unplugged")
            self.pending += received
        line, _, self.pending = self.pending.partition(b"\n")
        whole, self.in_step = self.in_step, True  # the port may have been opened in mid-line
        return [float(word) for word in line.split()] if whole else None

    def write(self, values: np.ndarray) -> None:
        os.write(self.fd, f"{values[0]:.4f}\n".encode())

    def close(self) -> None:
        os.close(self.fd)
