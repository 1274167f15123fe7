"""The console's process."""

import asyncio
import os
import secrets
import signal
from contextlib import ExitStack

from aiohttp import web

from rtrl_ros.tools.console.listener import listening
from rtrl_ros.tools.console.live import Live
from rtrl_ros.tools.console.progress import is_run
from rtrl_ros.tools.console.recorded import Recorded
from rtrl_ros.tools.console.server import make_app

_NICENESS = 5


async def serve(
    bag: str | None,
    task: str | None,
    *,
    live: bool,
    scope: str,
    domain_id: int | None,
    local: bool,
    port: int,
) -> None:
    """Until Ctrl-C or SIGTERM. A run is always shown live too."""
    os.nice(_NICENESS)  # on a busy host, the robot's processes come first
    recorded = Recorded(bag, task) if bag else None
    is_training = bool(bag and is_run(bag))
    if recorded and not is_training:  # a new run has no bag yet
        recorded.open()
    with ExitStack() as stack:
        is_live = live or is_training or not recorded
        robots = Live(stack.enter_context(listening(scope, domain_id, local))) if is_live else None
        token = secrets.token_urlsafe(24)
        runner = web.AppRunner(make_app(token, robots, recorded), access_log=None, shutdown_timeout=4)
        await runner.setup()
        try:
            try:
                await web.TCPSite(runner, "127.0.0.1", port).start()
            except OSError as error:
                reason = os.strerror(error.errno or 0)
                raise OSError(f"cannot listen on port {port}: {reason}; give another --port") from None
            ended = asyncio.Event()
            for number in (signal.SIGINT, signal.SIGTERM):
                asyncio.get_running_loop().add_signal_handler(number, ended.set)
            print(f"Open http://127.0.0.1:{runner.addresses[0][1]}/?token={token}", flush=True)
            await ended.wait()
        finally:
            await runner.cleanup()
