"""Classroom mode, which holds whenever anyone but this machine's user could reach the dashboard."""

import hashlib
import os
import secrets
from functools import cache

import psutil
import streamlit as st
from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from streamlit import config

from fuzzlens import classroom as policy
from fuzzlens.classroom import S
from fuzzlens.errors import FuzzLensError, SettingsError
from fuzzlens.machine import is_loopback
from fuzzlens.paths import in_classroom
from fuzzlens.runs import control
from fuzzlens.runs.catalogue import list_runs
from fuzzlens.runs.store import Store
from pages.components import markup

COOKIE = "fuzzlens_visitor"
_COOKIE_SECONDS = 30 * 24 * 3600


def _listening_addresses() -> list[str]:
    """The addresses that this process is bound to. Under uvicorn, Streamlit's configuration does not know them."""
    try:
        connections = psutil.Process().net_connections("tcp")
    except psutil.Error:
        return []
    return [connection.laddr.ip for connection in connections if connection.status == psutil.CONN_LISTEN]


@cache
def detect_mode() -> None:
    """Decide the mode, once, before the first page is served."""
    addresses = [config.get_option("server.address"), *_listening_addresses()]
    if not all(map(is_loopback, addresses)):
        os.environ["FUZZLENS_CLASSROOM"] = "1"
    # Visitors come by this machine's name or address, which the loopback list would turn away.
    if in_classroom() and all(map(is_loopback, config.get_option("server.allowedHosts"))):
        config.set_option("server.allowedHosts", [])


class ClassroomMiddleware:
    """Decides the mode, and gives each visitor's browser a cookie by which it owns the runs that it starts."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_cookie(message: Message) -> None:
            if message["type"] == "http.response.start":
                cookie = f"{COOKIE}={_new_secret()}; Path=/; Max-Age={_COOKIE_SECONDS}; HttpOnly; SameSite=Lax"
                MutableHeaders(scope=message).append("set-cookie", cookie)
            await send(message)

        if scope["type"] != "lifespan":
            detect_mode()
        if scope["type"] == "http" and in_classroom() and COOKIE not in HTTPConnection(scope).cookies:
            await self._app(scope, receive, send_with_cookie)
        else:
            await self._app(scope, receive, send)


def _new_secret() -> str:
    return secrets.token_hex(16)


def _cookie() -> str:
    value = st.context.cookies.get(COOKIE)
    return value if isinstance(value, str) else ""


def session_secret() -> str:
    """What stands in for the cookie of a browser that keeps none, while its tab is open. It is empty for any other."""
    if not in_classroom() or _cookie():
        return ""
    return st.session_state.setdefault("visitor", _new_secret())


def visitor_with(secret: str) -> str:
    """The name under which the holder of `secret` is stored as an owner. Outside a classroom there is only one user."""
    if not in_classroom():
        return ""
    return hashlib.sha256(secret.encode()).hexdigest()[:16]


def current_visitor() -> str:
    """The visitor for whom this page is being drawn."""
    return visitor_with(_cookie() or session_secret())


def is_owner(visitor: str, store: Store) -> bool:
    if not in_classroom():
        return True
    try:
        return store.meta("owner") == visitor
    except FuzzLensError:
        return False


def owns(store: Store) -> bool:
    """Whether the current visitor may control, review, rename and delete this run."""
    return is_owner(current_visitor(), store)


def require_room(visitor: str) -> None:
    """Refuses a visitor who already has as many active runs as the classroom allows."""
    if not in_classroom():
        return
    active = [store for store in list_runs() if is_owner(visitor, store) and control.status(store).state.active]
    parts = {part for store in active for part in store.parts()}  # an assessment counts as one run
    if sum(store.id not in parts for store in active) >= (most := policy.MOST_ACTIVE_RUNS):
        raise SettingsError(f"In classroom mode you can have {most} runs going at once. Stop one, or wait.")


def admit(settings: S) -> S:
    """The settings as they may run here: in a classroom they are capped, or refused."""
    return policy.admit(settings) if in_classroom() else settings


def notice() -> None:
    if in_classroom():
        limits = (
            f"Bundled models and your own images only. A campaign lasts at most {policy.BUDGET['seconds']} seconds."
        )
        markup.draw("notice", "Classroom mode.", f"{limits} Everyone sees each run, and only its starter can stop it.")
