"""Classroom mode, which holds whenever anyone but this machine's user could reach the dashboard."""

import hashlib
import os
import secrets
from contextlib import suppress
from functools import cache

import psutil
import streamlit as st
from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from streamlit import config

from fuzzlens.classroom import policy
from fuzzlens.classroom.policy import S, is_loopback
from fuzzlens.errors import FuzzLensError, SettingsError
from fuzzlens.paths import in_classroom
from fuzzlens.runs import Store, control, list_runs

COOKIE = "fuzzlens_visitor"


def listening() -> list[str]:
    """The addresses that this process is bound to. Under uvicorn, Streamlit's configuration does not know them."""
    with suppress(psutil.Error):
        return [each.laddr.ip for each in psutil.Process().net_connections("tcp") if each.status == psutil.CONN_LISTEN]
    return []


def exposed() -> bool:
    return not all(map(is_loopback, (config.get_option("server.address"), *listening())))


@cache
def detect_mode() -> None:
    """Decide the mode, once, before the first page is served."""
    if exposed():
        os.environ["FUZZLENS_CLASSROOM"] = "1"
    # Visitors come by this machine's name or address, which the loopback list would turn away.
    if in_classroom() and all(map(is_loopback, config.get_option("server.allowedHosts"))):
        config.set_option("server.allowedHosts", [])


class ClassroomMiddleware:
    """Settles the mode, and gives each visitor's browser a cookie by which it owns what it starts."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_cookie(message: Message) -> None:
            if message["type"] == "http.response.start":
                cookie = f"{COOKIE}={secrets.token_hex(16)}; Path=/; Max-Age=2592000; HttpOnly; SameSite=Lax"
                MutableHeaders(scope=message).append("set-cookie", cookie)
            await send(message)

        if scope["type"] != "lifespan":
            detect_mode()
        stranger = scope["type"] == "http" and in_classroom() and COOKIE not in HTTPConnection(scope).cookies
        await self._app(scope, receive, send_with_cookie if stranger else send)


def visitor() -> str:
    """Who is asking, as it is stored. Outside a classroom there is only one user."""
    if not in_classroom():
        return ""
    secret = st.context.cookies.get(COOKIE)
    secret = secret if isinstance(secret, str) else st.session_state.setdefault("visitor", secrets.token_hex(16))
    return hashlib.sha256(secret.encode()).hexdigest()[:16]


def owns(store: Store) -> bool:
    try:
        return not in_classroom() or store.meta("owner") == visitor()
    except FuzzLensError:
        return False


def require_room() -> None:
    if in_classroom():
        active = [store for store in list_runs() if owns(store) and control.status(store).state.active]
        if len(active) >= policy.MOST_ACTIVE_RUNS:
            raise SettingsError(f"In classroom mode you can have {len(active)} runs going at once. Stop one, or wait.")


def admit(settings: S) -> S:
    return policy.admit(settings) if in_classroom() else settings


def notice() -> None:
    if in_classroom():
        st.html(
            '<p class="fl-notice"><b>Classroom mode.</b> Bundled models and your own images only. A campaign lasts at '
            f"most {policy.BUDGET['seconds']} seconds. Everyone sees each run, and only its starter can stop it.</p>"
        )
