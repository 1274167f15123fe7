"""`rtrl serve`: offer a task to a remote agent."""

import argparse
import logging
import signal
from contextlib import ExitStack, suppress

from rtrl_ros.cli.options import add_task_arguments, interrupt_on_sigterm, task_config
from rtrl_ros.remote.protocol import DEFAULT_ADDRESS, MAX_DELAY_S


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_task_arguments(parser)
    parser.add_argument("--record", metavar="DIR", help="write a bag there")
    parser.add_argument(
        "--address", default=DEFAULT_ADDRESS, help="to listen on; port 0 is any (default: %(default)s)"
    )
    parser.add_argument("--keys", metavar="DIR", help="from `rtrl keys`; any address but loopback needs them")
    parser.add_argument(
        "--max-delay",
        type=float,
        default=MAX_DELAY_S,
        metavar="SECONDS",
        help="drop a request that was this long on its way (default: %(default)s)",
    )


def run(args: argparse.Namespace) -> None:
    interrupt_on_sigterm()
    with ExitStack() as cleanup, suppress(KeyboardInterrupt):
        from rtrl_ros.env import RealTimeEnv
        from rtrl_ros.remote.server import Server

        log = logging.getLogger("rtrl_ros.remote")
        log.addHandler(logging.StreamHandler())
        log.setLevel(logging.INFO)
        config = task_config(args, record=args.record)
        env = cleanup.enter_context(RealTimeEnv(config, render_mode="rgb_array"))
        server = cleanup.enter_context(Server(env, args.address, keys=args.keys, max_delay_s=args.max_delay))

        def end(*_: object) -> None:
            """It raises nothing, so that a repeated signal cannot cut the closing short."""
            server.stop()
            env.interrupt()

        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, end)
        print(f"Serving {args.task} on {server.address}", flush=True)
        server.run()
