"""An agent that drives the robot of a task file until it is told on standard input what to do wrong."""

import os
import select
import signal
import sys
import threading
import time

import gymnasium

signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores it
env = gymnasium.make("rtrl_ros:rtrl_ros/Task-v0", config=sys.argv[1], run_mode=sys.argv[2])
env.reset()
env.step([1, 1])
print("moving", flush=True)
while not select.select([sys.stdin], [], [], 0)[0]:
    env.step([1, 1])
mistake = sys.stdin.readline().strip()
if mistake == "raise":
    threading.Thread(target=time.sleep, args=(100,)).start()  # it keeps the process alive
    raise RuntimeError("a bug in the agent")
if mistake == "hold-gil":
    sum(range(10**12))
if mistake == "fork" and not os.fork():
    sys.stdin.readline()
    os._exit(0)
if mistake != "exit":
    print("done", flush=True)
    time.sleep(100)
