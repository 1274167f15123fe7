"""`rtrl console`."""

import argparse
import asyncio

from rtrl_ros.cli.bags import add_bag_arguments
from rtrl_ros.cli.stop import parse_domain
from rtrl_ros.system.extras import require_extra


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_bag_arguments(parser, optional=True)
    parser.add_argument("--live", action="store_true", help="show running robots beside a bag's episodes")
    parser.add_argument("--namespace", default="/", help="only the robots below it (default: all)")
    parser.add_argument("--domain-id", metavar="N", help="default: ROS_DOMAIN_ID")
    parser.add_argument("--sim", action="store_true", help="look only on this host, as simulated robots do")
    parser.add_argument("--port", type=_port, default=0, metavar="N", help="default: any that is free")


def run(args: argparse.Namespace) -> None:
    if args.task and not args.bag:
        raise ValueError("--task goes with a BAG: a running robot describes its own task")
    domain_id, scope = parse_domain(args.domain_id), "/" + args.namespace.strip("/")
    require_extra("console", "aiohttp")
    from rtrl_ros.tools.console.main import serve

    asyncio.run(
        serve(
            args.bag,
            args.task,
            live=args.live,
            scope=scope,
            domain_id=domain_id,
            local=args.sim,
            port=args.port,
        )
    )


def _port(text: str) -> int:
    if not (text.isdecimal() and int(text[:6]) < 1 << 16):
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number up to 65535")
    return int(text)
