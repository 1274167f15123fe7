"""`rtrl stop`: latch the emergency stop, release it, or let a waiting robot go on."""

import argparse
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import TYPE_CHECKING

from rtrl_ros.errors import ConfigError, RobotFault
from rtrl_ros.safety.latch import Latches, covers
from rtrl_ros.tools import DISCOVERY_S

if TYPE_CHECKING:
    from rtrl_ros.config import TaskConfig

_LAST_DOMAIN = 232  # beyond it DDS has no ports, and ends the process


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "task", nargs="?", metavar="TASK", help="also send this task's stop, although no environment runs"
    )
    parser.add_argument("--namespace", default="/", help="only the robots below it (default: all)")
    instead = parser.add_mutually_exclusive_group()
    instead.add_argument("--release", action="store_true", help="release the stop; this starts nothing")
    instead.add_argument("--confirm", action="store_true", help="let a reset that waits for a person go on")
    parser.add_argument("--domain-id", metavar="N", help="default: ROS_DOMAIN_ID")
    parser.add_argument(
        "--wait",
        type=float,
        default=DISCOVERY_S,
        metavar="SECONDS",
        help="how long to look for environments on other hosts (default: %(default)s)",
    )


def run(args: argparse.Namespace) -> int:
    domain = parse_domain(args.domain_id)
    scope = "/" + args.namespace.strip("/")
    is_press = not (args.release or args.confirm)
    # The file comes first: environments on this host act on it before ROS has even been imported.
    saved = not is_press or _engage(scope, domain)
    config = _robot(args, scope, domain) if args.task else None
    if config and config.domain_id is not None and config.domain_id != domain:
        domain = config.domain_id
        saved = not is_press or _engage(scope, domain)
    if args.release:
        _release(scope, domain)
    try:
        with ThreadPoolExecutor() as pool:  # neither may wait for the other
            stopped = pool.submit(_stop_robot, config) if config and is_press else None
            told = _tell_environments(scope, domain, args)
    except (ImportError, ConfigError) as error:
        print(
            f"rtrl: environments on other hosts were NOT told, as ROS cannot start: {error}", file=sys.stderr
        )
        return 1
    return 0 if saved and told and (not stopped or stopped.result()) else 1


def _robot(args: argparse.Namespace, scope: str, domain: int) -> "TaskConfig":
    """The task on its real robot, without anything that a stop does not need."""
    from rtrl_ros.config import load_config

    given = {"namespace": scope} if scope != "/" else {}
    given_domain = {"domain_id": domain} if args.domain_id else {}
    return load_config(args.task, task=None, record=None, sim=False, lockstep=False, **given, **given_domain)


def _stop_robot(config: "TaskConfig") -> bool:
    """Whether the stop has arrived."""
    from rtrl_ros.config.ros_parameters import ros_arguments
    from rtrl_ros.env.build import build_task
    from rtrl_ros.env.live import LiveBackend

    try:
        with closing(LiveBackend(build_task(config), ros_arguments())) as backend:
            backend.stop_robot()
    except RobotFault as fault:
        print(f"rtrl: the robot may NOT have its stop: {fault}", file=sys.stderr, flush=True)
        return False
    print("The robot was sent its stop.", flush=True)
    return True


def parse_domain(given: str | None) -> int:
    text = given or os.environ.get("ROS_DOMAIN_ID") or "0"
    if not text.strip().isdecimal() or int(text) > _LAST_DOMAIN:
        raise ValueError(f"the ROS domain must be a whole number up to {_LAST_DOMAIN}, not '{text}'")
    return int(text)


def _engage(scope: str, domain: int) -> bool:
    """Whether the latch was saved."""
    try:
        Latches(domain).engage([scope])
    except OSError as error:  # running environments can still be told
        print(f"rtrl: the stop could NOT be latched on this host: {error}", file=sys.stderr)
        return False
    robots = "every robot" if scope == "/" else f"the robots below {scope}"
    print(f"Latched on this host, for {robots} in domain {domain}.", flush=True)
    return True


def _release(scope: str, domain: int) -> None:
    latches = Latches(domain)
    if wider := [other for other in latches.covering([scope]) if other != scope]:
        raise ValueError(
            f"the stop on {min(wider)} covers more than {scope}, so nothing was released. "
            f"Release all of it with --namespace {min(wider)}"
        )
    released = sorted(other for other in latches.scopes() if covers(scope, other))
    latches.release(released)
    what = f"Released {', '.join(released)}" if released else "Nothing to release"
    print(f"{what} on this host, in domain {domain}.", flush=True)
    if remaining := sorted(latches.scopes()):
        print(f"Still latched on this host: {', '.join(remaining)}")


def _tell_environments(scope: str, domain: int, args: argparse.Namespace) -> bool:
    """Whether all went as asked."""
    from rtrl_ros.ros.context import open_node
    from rtrl_ros.ros.names import CONFIRM, EMERGENCY_STOP, RELEASE
    from rtrl_ros.tools.reach import Reach
    from rtrl_ros.tools.services import call_everywhere, namespaces_serving

    service = RELEASE if args.release else CONFIRM if args.confirm else EMERGENCY_STOP
    answers = []
    with open_node("rtrl_stop", domain_id=domain) as node, closing(Reach(node)) as reach:
        for namespace, success, text in call_everywhere(node, service, scope, args.wait):
            print(f"The environment in {namespace}: {'' if success else 'FAILED: '}{text}", flush=True)
            answers.append(success)
        others = [other for other in namespaces_serving(node, service) if not covers(scope, other)]
        if failure := reach.failure():
            print(f"rtrl: environments on other hosts may NOT have been told: {failure}", file=sys.stderr)
    if not answers:
        latched = " Those on this host obey the latch, and may have ended already."
        obeyed = latched if service == EMERGENCY_STOP else ""
        print(f"No environment answered{'' if scope == '/' else f' below {scope}'}.{obeyed}")
    print(reach.extent())
    if others:
        print(f"Not told, as they are outside {scope}: the environments in {', '.join(others)}")
    if args.confirm:
        return any(answers)
    missed_them_all = bool(others) and not answers  # most likely a mistyped namespace
    return all(answers) and not missed_them_all and not failure
