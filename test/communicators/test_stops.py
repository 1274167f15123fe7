"""Whatever happens to the agent or to one of our processes, the robot is stopped and nothing is left.

Unless a test is about the watchdog, its time-out is a minute, so that it cannot be what stopped the robot.
"""

import contextlib
import gc
import json
import os
import pty
import queue
import select
import signal
import subprocess
import sys
import threading
import time
import tty
from pathlib import Path

import psutil
import pytest
from record_support import children_called
from std_msgs.msg import Float64MultiArray
from std_srvs.srv import SetBool
from waiting import has_ended, wait_for

from rtrl_ros import Communicator, RealTimeEnv, RobotFault, Task
from rtrl_ros.config import load_config
from rtrl_ros.env.backup_stop import BackupStop
from rtrl_ros.ros import names
from rtrl_ros.ros.devices import Device, DeviceWriter
from rtrl_ros.ros.middleware import RMW, FastDds
from rtrl_ros.safety.latch import Latches
from rtrl_ros.system import dds_files

MODES = ["singlethread", "multithread", "multiprocess"]


@pytest.fixture
def start_agent(arm, tmp_path):
    started = []

    def start(mode="singlethread", watchdog_s=60):
        task = tmp_path / "task.yaml"
        task.write_text(json.dumps(arm.task({}, {"timeout": watchdog_s})))
        command = [sys.executable, Path(__file__).parents[1] / "support/agent.py", task, mode]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        agent = psutil.Popen(command, **pipes, text=True, start_new_session=True)
        started.append(agent)
        assert agent.stdout.readline() == "moving\n", agent.stderr.read()
        wait_for(arm.moves)
        return agent

    yield start
    for agent in started:
        with contextlib.suppress(psutil.NoSuchProcess):
            agent.kill()
        agent.communicate()


def tell(agent, mistake):
    print(mistake, file=agent.stdin, flush=True)


def child(parent, module):
    return children_called(module, parent)[0]


def segments(processes):
    """Ports are left out: another test's process may take their names at once."""
    names = set().union(*(dds_files.held_by(process.pid) for process in processes))
    return [dds_files.SHM / name for name in names if "port" not in name]


@pytest.mark.parametrize(
    ("mode", "number"),
    [
        *((mode, signal.SIGKILL) for mode in MODES),
        (MODES[0], signal.SIGTERM),
        *((mode, signal.SIGINT) for mode in MODES),
    ],
)
def test_a_signal_to_the_agent(arm, start_agent, mode, number):
    agent = start_agent(mode)
    ours = agent.children(recursive=True)
    litter = segments([agent, *ours])
    os.killpg(agent.pid, number)
    arm.wait_until_stopped()
    wait_for(lambda: all(map(has_ended, [agent, *ours])))
    assert bool(litter) == isinstance(RMW, FastDds) and not any(file.exists() for file in litter)
    assert agent.stderr.read().count("Traceback") == (number == signal.SIGINT)  # the script's own


@pytest.mark.parametrize("mistake", ["raise", "exit"])
def test_an_agent_that_raises_or_forgets_to_close(arm, start_agent, mistake):
    tell(start_agent("multithread"), mistake)
    arm.wait_until_stopped()


def test_a_forked_child_does_not_hide_the_agents_death(arm, start_agent):
    agent = start_agent()
    tell(agent, "fork")
    agent.stdout.readline()
    agent.kill()
    arm.wait_until_stopped()


def test_an_agent_that_holds_the_gil(arm, start_agent):
    tell(start_agent("multithread", watchdog_s=1), "hold-gil")
    time.sleep(1)
    arm.wait_until_stopped()


def test_a_suspended_agent_is_stopped_and_goes_on(arm, start_agent):
    agent = start_agent(watchdog_s=0.3)
    agent.suspend()
    arm.wait_until_stopped()
    count = len(arm.moves())
    agent.resume()
    wait_for(lambda: len(arm.moves()) > count + 3)


@pytest.mark.parametrize("mode", MODES)
def test_the_communicators_die_while_the_agent_computes(arm, start_agent, mode):
    agent = start_agent(mode)
    tell(agent, "sleep")
    agent.stdout.readline()
    child(agent, "communicators").kill()
    arm.wait_until_stopped()


def test_the_communicators_freeze_while_the_agent_computes_and_the_step_has_stalled(arm, make, monkeypatch):
    send, stepped = BackupStop.send, threading.Event()
    # The thread that sends the stop may get no CPU again until the step is over.
    monkeypatch.setattr(BackupStop, "send", lambda *arguments: (send(*arguments), stepped.wait(10)))
    env = make(arm.task())
    env.reset()
    env.step([1, 1])
    (communicators := child(psutil.Process(), "communicators")).suspend()
    arm.wait_until_stopped()
    communicators.resume()
    assert env.step([0.5, 0.5])[4]["stalled"]
    stepped.set()
    wait_for(lambda: env.step([0.5, 0.5]) and arm.velocity == [0.5, 0.5])


def test_the_communicators_die_while_a_person_drives_in_the_first_reset(arm, make):
    env = make(arm.task({}, {"takeover": {"topic": "joy", "timeout": 60}}, reset={"confirm": True}))
    arm.stream("joy", Float64MultiArray, lambda _: Float64MultiArray(data=[1, 1]))
    env.reset(blocking=False)
    wait_for(arm.moves)
    child(psutil.Process(), "communicators").kill()
    arm.wait_until_stopped()
    with pytest.raises(RobotFault, match=r"killed by SIGKILL\. The stop was sent in their place"):
        env.sense_wait()


class BlockingBoard(Communicator):
    def __init__(self, gate):
        self.gate = Path(gate)

    def write(self, values):
        while self.gate.exists():
            time.sleep(0.01)


def test_a_device_whose_write_blocks_is_a_fault(arm, make, tmp_path):
    board = {"communicator": "test_stops:BlockingBoard", "options": {"gate": str(tmp_path / "gate")}}
    env = make(arm.task(actuators={"board": board | {"low": 0, "high": 1, "stop": "zero", "timeout": 60}}))
    env.reset()
    (tmp_path / "gate").touch()
    with pytest.raises(RobotFault, match=r"'board' .* no command has been acknowledged"):
        wait_for(lambda: not env.step([1, 1, 1]))
    assert not any(arm.velocity)
    (tmp_path / "gate").unlink()


class LooseBoard(Communicator):
    """While the file `loose` exists it fails, and an instance that has failed never works again."""

    def __init__(self, folder):
        self.folder, self.is_broken, self.value = Path(folder), False, 0

    def read(self):
        time.sleep(0.01)
        return [self.value]

    def write(self, values):
        self.is_broken |= (self.folder / "loose").exists()
        if self.is_broken:
            raise OSError("unplugged")
        self.value = values[0]
        (self.folder / "written").write_text(f"{values[0]:g}")


def loose_board(folder):
    device = {"communicator": "test_stops:LooseBoard", "options": {"folder": str(folder)}}
    return device, {"board": device | {"low": 0, "high": 1, "stop": "zero", "timeout": 60}}


def test_a_device_that_is_plugged_in_again_gets_its_stop(arm, make, tmp_path):
    env = make(arm.task(actuators=loose_board(tmp_path)[1]))
    env.reset()
    wait_for(lambda: env.step([0, 0, 1]) and (tmp_path / "written").read_text() == "1")
    (tmp_path / "loose").touch()
    with pytest.raises(RobotFault, match=r"'board'|unplugged"):
        wait_for(lambda: not env.step([0, 0, 1]))
    (tmp_path / "loose").unlink()
    wait_for(lambda: (tmp_path / "written").read_text() == "0")


def hang_while_driven(sample):
    time.sleep(60 * sample.values[0])
    return 0


def test_a_devices_bound_that_hangs_is_a_silent_sensor(arm, make, tmp_path):
    device, actuators = loose_board(tmp_path)
    bounds = {"slow": {"function": "test_stops:hang_while_driven", "high": 1}}
    env = make(arm.task(sensors={"board": device | {"shape": 1, "bounds": bounds}}, actuators=actuators))
    env.reset()
    with pytest.raises(RobotFault, match=r"sensor 'board' .* silent"):
        wait_for(lambda: not env.step([1, 1, 1]))
    arm.wait_until_stopped()


def test_a_hung_bystander_is_no_fault_even_at_a_thousand_steps_a_second(arm, make):
    code = "import sys; from rig import *; r = Rig(sys.argv[1] + '/laptop')\n"
    code += "heard = r.listen(sys.argv[1] + '/commands', Float64MultiArray); wait_for(lambda: heard, 60)\n"
    code += "print(flush=True); input()"
    pipes = {
        "stdin": subprocess.PIPE,
        "stdout": subprocess.PIPE,
        "cwd": Path(__file__).parents[1] / "support",
    }
    with psutil.Popen([sys.executable, "-c", code, arm.namespace], **pipes) as bystander:
        env = make(arm.task(dt=0.001))
        env.reset()
        wait_for(lambda: env.step([1, 1]) and select.select([bystander.stdout], [], [], 0)[0], 60, poll_s=0)
        bystander.suspend()
        until = time.monotonic() + 1.5
        while time.monotonic() < until:
            env.step([1, 1])
        env.reset()
        assert env.step([1, 1])[4]["applied"].tolist() == [1, 1]
        bystander.resume()
        bystander.stdin.write(b"\n")


@pytest.mark.parametrize(
    ("mode", "module", "number", "message"),
    [
        ("singlethread", "communicators", signal.SIGKILL, "killed by SIGKILL"),
        ("singlethread", "communicators", signal.SIGTERM, "exited"),
        ("singlethread", "communicators", signal.SIGSTOP, "hung"),
        ("multiprocess", "task_process", signal.SIGKILL, "Task's process was killed"),
    ],
)
def test_a_lost_process_is_a_fault_and_the_next_reset_starts_another(
    arm, make, monkeypatch, mode, module, number, message
):
    monkeypatch.setenv("FASTDDS_BUILTIN_TRANSPORTS", "DEFAULT")  # with shared memory to leave behind
    env = make(arm.task(), run_mode=mode)
    env.reset()
    env.step([1, 1])
    wait_for(arm.moves)
    victim = child(psutil.Process(), module)
    litter = segments([victim])
    victim.send_signal(number)
    with pytest.raises(RobotFault, match=message):
        wait_for(lambda: not env.step([1, 1]))
    arm.wait_until_stopped()
    env.reset()
    env.step([0.5, 0.5])
    wait_for(lambda: arm.velocity == [0.5, 0.5])
    assert bool(litter) == isinstance(RMW, FastDds) and not any(file.exists() for file in litter)


def test_a_service_is_sent_its_stop_each_time_that_the_communicators_die(arm, make):
    calls = []
    arm.node.create_service(
        SetBool, "pump", lambda asked, _: calls.append(asked.data) or SetBool.Response(success=True)
    )
    pump = {"service": "pump", "type": "std_srvs/SetBool", "fields": ["data"], "values": [0, 1]}
    env = make(arm.task(actuators={"pump": pump | {"stop": "zero", "timeout": 60}}))
    for _ in range(2):
        env.reset()
        env.step([0, 0, 1])
        wait_for(lambda: calls[-1:] == [True])
        (communicators := child(psutil.Process(), "communicators")).kill()
        wait_for(lambda: calls[-1:] == [False] and has_ended(communicators))


@contextlib.contextmanager
def once_it_moves(arm, handler):
    """Runs `handler` as a signal's."""

    def send():
        wait_for(lambda: any(arm.velocity))
        signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)

    before = signal.signal(signal.SIGUSR1, lambda *_: handler())
    threading.Thread(target=send).start()
    try:
        yield
    finally:
        signal.signal(signal.SIGUSR1, before)


@pytest.mark.parametrize("mode", ["singlethread", "multiprocess"])
def test_a_signal_handler_pauses_in_mid_step(arm, make, mode):
    env = make(arm.task(dt=30), run_mode=mode)
    env.reset()
    with once_it_moves(arm, env.pause), pytest.raises(RobotFault, match="interrupted"):
        env.step([1, 1])
    arm.wait_until_stopped()

    def give_up():
        raise TimeoutError("the user's own")

    env.reset()
    with once_it_moves(arm, give_up), pytest.raises(TimeoutError, match="the user's own"):
        env.step([1, 1])
    arm.wait_until_stopped()


def test_ctrl_c_right_after_a_step_has_gone_to_the_tasks_process_stops_the_robot(arm, make):
    def press_once_it_moves(frame, event, function):
        if event == "c_return" and function.__qualname__ == "socket.send":
            wait_for(arm.moves)
            raise KeyboardInterrupt

    env = make(arm.task(dt=30), run_mode="multiprocess")
    env.reset()
    with pytest.raises(KeyboardInterrupt):
        sys.setprofile(press_once_it_moves)  # raising removes it
        env.step([1, 1])
    arm.wait_until_stopped()


class Haunted(Task):
    """Runs `surprises`, one each time that it is evaluated between steps."""

    def __init__(self):
        self.surprises = queue.SimpleQueue()

    def evaluate(self, sensors):
        if not self.surprises.empty():
            self.surprises.get()()
        return 0.0, False


def test_what_befalls_the_loops_thread_while_the_agent_computes(arm):
    env = RealTimeEnv(arm.task(), run_mode="multithread", task=Haunted)
    env.reset()
    surprises, communicators = env.task.surprises, child(psutil.Process(), "communicators")
    env.step([1, 1])
    surprises.put(lambda: 1 / 0)
    arm.wait_until_stopped()
    with pytest.raises(ZeroDivisionError):
        env.step([1, 1])

    env.step([1, 1])
    wait_for(lambda: any(arm.velocity))
    env.cycle = env
    del env
    surprises.put(gc.collect)
    arm.wait_until_stopped()
    wait_for(lambda: has_ended(communicators))


class Servo:
    """The far end of a pseudo-terminal, speaking the example's protocol."""

    def __init__(self):
        self.fd, self.port_fd = pty.openpty()
        os.set_blocking(self.fd, False)
        self.received, self.ended = b"", False

        tty.setraw(self.port_fd)
        self.thread = threading.Thread(target=self._run)
        self.thread.start()

    def _run(self):
        while not self.ended:
            with contextlib.suppress(BlockingIOError):
                os.write(self.fd, b"0.5 -2\n")
            with contextlib.suppress(BlockingIOError):
                self.received += os.read(self.fd, 4096)
            time.sleep(0.01)

    def torque(self):
        return float((self.received.split() or [b"nan"])[-1])

    def task(self, port=None):
        task = load_config(Path(__file__).parents[2] / "examples/serial_servo.yaml").as_plain()
        task["sensors"]["servo"] |= {"options": {"port": port or os.ttyname(self.port_fd)}, "timeout": 10}
        task["actuators"]["servo"]["timeout"] = 60
        return task

    def close(self):
        self.ended = True
        self.thread.join()
        os.close(self.fd)
        os.close(self.port_fd)


@pytest.mark.parametrize("ending", ["close", "kill"])
def test_the_serial_example_is_read_limited_and_stopped(closing, make, ending):
    servo = closing(Servo())
    env = make(servo.task())
    assert env.reset()[0].tolist() == [0.5, -2]
    assert env.step([3])[1] == -0.5
    wait_for(lambda: servo.torque() == 0.5)
    env.close() if ending == "close" else child(psutil.Process(), "communicators").kill()
    wait_for(lambda: servo.torque() == 0)


class SlowBoard(Communicator):
    def __init__(self, written):
        self.written = written

    def open(self):
        time.sleep(0.1)

    def write(self, values):
        self.written.append(1 / int(values[0]))


def test_a_device_that_is_slow_to_open_is_opened_again_after_a_failure_or_a_hurried_close():
    written = []
    output = DeviceWriter(device := Device("test_stops:SlowBoard", {"written": written}), None)
    wait_for(lambda: not output.follow_graph())
    output.send([0])
    assert "ZeroDivisionError" in wait_for(output.trouble)
    wait_for(lambda: not output.follow_graph())
    output.send([2])
    output.close()

    device.start()
    device.close(patience_s=0)
    wait_for(lambda: all(thread.name != "rtrl SlowBoard" for thread in threading.enumerate()))
    device.start()
    output.send([4])
    output.close()
    assert written == [0.5, 0.25]


def test_devices_with_long_options_are_told_apart_and_can_be_latched():
    def target(port):
        task = load_config(Path(__file__).parents[2] / "examples/serial_servo.yaml").as_plain()
        task["sensors"]["servo"]["options"] = {"ids": [[1]] * 40, "port": port}
        return names.targets(load_config(task))[0]

    left, right, latches = target("left"), target("right"), Latches(domain_id=232)
    latches.engage([left])
    assert (latches.covering([left]), latches.covering([right])) == ([left], [])


def test_a_device_that_does_not_open_is_named(closing, make):
    with pytest.raises(RobotFault, match=r"SerialServo.open failed: FileNotFoundError.*no/such/port"):
        make(closing(Servo()).task("/no/such/port")).reset()
