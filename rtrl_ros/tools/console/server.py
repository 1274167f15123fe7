"""The console's HTTP side: who may ask, and what."""

import asyncio
import base64
import hashlib
import json
import math
import secrets
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from aiohttp import web

from rtrl_ros.tools.console.live import Live
from rtrl_ros.tools.console.progress import is_run, read_progress
from rtrl_ros.tools.console.recorded import Recorded

_PAGE = Path(__file__).with_name("page")
_SCRIPTS = ("common.js", "charts.js", "learner.js", "live.js", "episodes.js", "start.js")
_HOSTS = ("127.0.0.1", "localhost", "[::1]")  # with any port, for a tunnel

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]


def make_app(token: str, live: Live | None, recorded: Recorded | None) -> web.Application:
    page, policy = _page()
    headers = {
        "Content-Security-Policy": policy,
        "Cache-Control": "no-store",
        "Cross-Origin-Resource-Policy": "same-origin",
        "Referrer-Policy": "no-referrer",
        "X-Content-Type-Options": "nosniff",
    }

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            refusal = _why_refused(request, token)
            response = web.Response(status=403, text=refusal) if refusal else await handler(request)
        except (ValueError, OSError) as error:
            response = web.Response(status=400, text=str(error).encode(errors="replace").decode())
        response.headers.update(headers)
        return response

    async def index(_: web.Request) -> web.Response:
        return web.Response(text=page, content_type="text/html")

    async def about(_: web.Request) -> web.Response:
        return _json({"live": bool(live), "recorded": recorded and recorded.path.resolve().name})

    async def progress(request: web.Request) -> web.Response:
        view = live and live.view(request.query.get("robot", ""))
        folders = (recorded and recorded.path, view and view.run_folder)
        run = next((folder for folder in folders if folder and is_run(folder)), None)
        return _json(run and await asyncio.to_thread(read_progress, run))

    app = web.Application(middlewares=[guard])
    app.add_routes([web.get("/", index), web.get("/api/about", about), web.get("/api/progress", progress)])
    if live:
        _add_live(app, live)
    if recorded:
        _add_recorded(app, recorded)
    return app


def _add_live(app: web.Application, live: Live) -> None:
    async def state(request: web.Request) -> web.Response:
        get = request.query.get
        return _json(live.state(get("robot", ""), get("run", ""), int(get("after", "0"))))

    async def order(request: web.Request) -> web.Response:
        get = request.query.get
        seen_s = float(get("seen", "nan"))
        is_done, text = await live.order(request.match_info["order"], get("robot", ""), seen_s)
        return _json({"done": is_done, "text": text})

    app.add_routes([web.get("/api/live", state), web.post("/api/live/{order}", order)])


def _add_recorded(app: web.Application, recorded: Recorded) -> None:
    reader = ThreadPoolExecutor(1)  # a large bag must not hold up the emergency stop

    async def read(function: Callable[..., Any], *arguments: Any) -> web.Response:
        return await asyncio.wrap_future(reader.submit(lambda: _json(function(*arguments))))

    async def episodes(_: web.Request) -> web.Response:
        return await read(recorded.episodes)

    async def signals(request: web.Request) -> web.Response:
        return await read(recorded.signals, request.query.get("id"))

    async def frames(request: web.Request) -> web.Response:
        return await read(recorded.frames, request.query.get("id"), int(request.query.get("first", "0")))

    async def change(request: web.Request) -> web.Response:
        return await read(recorded.change, request.query.get("id"), request.match_info["change"])

    async def end_reader(_: web.Application) -> None:
        reader.shutdown(cancel_futures=True)

    app.on_cleanup.append(end_reader)
    app.add_routes(
        [
            web.get("/api/episodes", episodes),
            web.get("/api/episode", signals),
            web.get("/api/frames", frames),
            web.post("/api/episode/{change}", change),
        ]
    )


def _why_refused(request: web.Request, token: str) -> str:
    host = request.headers.get("Host", "")
    name, _, port = host.rpartition(":")
    if (name if port.isdigit() else host) not in _HOSTS:  # another site's name may resolve to this host
        return "The console answers only as 127.0.0.1 or localhost."
    is_foreign = request.headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin")
    if request.headers.get("Origin", f"http://{host}") != f"http://{host}" or (
        is_foreign and request.path != "/"  # a link may lead to the page
    ):
        return "The console answers only its own page."
    if not secrets.compare_digest(ascii(request.query.get("token")), ascii(token)):
        return "Open the address that `rtrl console` printed, with its token. Each start has a new one."
    return ""


def _page() -> tuple[str, str]:
    """One document, and the policy that lets it run its own script and load nothing else."""
    style = (_PAGE / "console.css").read_text("utf-8")
    script = "".join((_PAGE / name).read_text("utf-8") for name in _SCRIPTS)
    page = (_PAGE / "index.html").read_text("utf-8")
    page = page.replace("</style>", f"{style}</style>").replace("</script>", f"{script}</script>")
    policy = (
        f"default-src 'none'; script-src {_digest(script)}; style-src {_digest(style)}; img-src data:; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    )
    return page, policy


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def _json(value: Any) -> web.Response:
    return web.json_response(text=json.dumps(_finite(value), separators=(",", ":")))


def _finite(value: Any) -> Any:
    """JSON has no NaN and no infinity."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_finite, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value
