"""`rtrl stop`: latch the emergency stop, or release it."""

import argparse
import os
import sys

from rtrl_ros.safety.latch import Latches, covers
from rtrl_ros.tools import DISCOVERY_S

_LAST_DOMAIN = 232  # beyond it DDS has no ports, and ends the process


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--namespace", default="/", help="only the robots below it (default: all)")
    parser.add_argument("--release", action="store_true", help="release the stop")
    parser.add_argument("--domain-id", metavar="N", help="default: ROS_DOMAIN_ID")
    parser.add_argument(
        "--wait",
        type=float,
        default=DISCOVERY_S,
        metavar="SECONDS",
        help="how long to look for environments on other hosts (default: %(default)s)",
    )


def run(args: argparse.Namespace) -> int:
    domain = _domain(args.domain_id or os.environ.get("ROS_DOMAIN_ID") or "0")
    scope = "/" + args.namespace.strip("/")
    # The file comes first: environments on this host act on it before ROS has even been imported.
    if args.release:
        _release(scope, domain)
    saved = args.release or _engage(scope, domain)
    try:
        told = _tell_environments(scope, domain, args.release, args.wait)
    except ImportError as error:
        print(f"rtrl: environments on other hosts were NOT told, as ROS is missing: {error}", file=sys.stderr)
        return 1
    return 0 if saved and told else 1


def _domain(text: str) -> int:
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


def _tell_environments(scope: str, domain: int, release: bool, wait_s: float) -> bool:
    """Whether all went as asked."""
    from rtrl_ros.ros.context import open_node
    from rtrl_ros.ros.names import EMERGENCY_STOP, RELEASE
    from rtrl_ros.tools.services import call_everywhere, namespaces_serving

    service, answers = RELEASE if release else EMERGENCY_STOP, []
    with open_node("rtrl_stop", domain_id=domain) as node:
        for namespace, success, text in call_everywhere(node, service, scope, wait_s):
            print(f"The environment in {namespace}: {'' if success else 'FAILED: '}{text}", flush=True)
            answers.append(success)
        others = [other for other in namespaces_serving(node, service) if not covers(scope, other)]
    if not answers:
        obeyed = "" if release else " Those on this host obey the latch, and may have ended already."
        print(f"No environment answered{'' if scope == '/' else f' below {scope}'}.{obeyed}")
    if others:
        print(f"Not told, as they are outside {scope}: the environments in {', '.join(others)}")
    missed_them_all = bool(others) and not answers  # most likely a mistyped namespace
    return all(answers) and not missed_them_all
