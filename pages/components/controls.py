"""Pause, Resume and Stop: the buttons, and the HTTP endpoint that they call.

They are not `st.button`s, because Streamlit hands a click to the next run of the page's script and may lose it on the
way: when that run is cut short by another, or when the dashboard has restarted and no longer knows the button.
"""

from fnmatch import fnmatchcase
from typing import Literal
from urllib.parse import urlsplit

import streamlit as st
from pydantic import BaseModel, ValidationError
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse

from fuzzlens.errors import FuzzLensError, RunError
from fuzzlens.records import RunState
from fuzzlens.runs import control
from fuzzlens.runs.api import stop_run
from fuzzlens.runs.catalogue import open_store
from fuzzlens.runs.store import Store
from pages.components import classroom, custom, status
from pages.components.messages import as_text
from pages.components.titles import naming_fields

_IDLE_TICK_SECONDS = 2.5
_BUTTONS = (
    {"action": "pause", "label": "Pause", "icon": "pause", "hint": "Resume carries on from exactly here."},
    {"action": "resume", "label": "Resume", "icon": "play_arrow", "hint": "Carry on from the last saved step."},
    {"action": "stop", "label": "Stop", "icon": "stop", "hint": "End the run for good."},
)


class Command(BaseModel):
    """What a click sends. `secret` identifies a classroom visitor whose browser keeps no cookies."""

    run: str
    action: Literal["pause", "resume", "stop"]
    secret: str = ""


def offered_actions(state: RunState) -> list[str]:
    if state.active:
        return ["pause", "stop"]
    if state.resumable:
        return ["resume", "stop"]
    return []


def run_controls(store: Store, state: RunState) -> None:
    """The buttons that suit `state`, for the run's owner only."""
    if not offered_actions(state) or not classroom.owns(store):
        return
    # An active run's page ticks anyway. A paused one's must too, to notice a Resume and to reconnect after a restart.
    tick = _IDLE_TICK_SECONDS if state.resumable else None
    with st.container(width="content"):
        st.fragment(_buttons, run_every=tick)(store, state)


def _buttons(store: Store, drawn_as: RunState) -> None:
    data = {
        "run": store.id,
        "secret": classroom.session_secret(),
        "buttons": _BUTTONS,
        "offered": offered_actions(drawn_as),
        "question": f"Stop this run for good? It cannot be resumed. {store.after_stop}",
    }
    answer = custom.mount("controls", data, key=f"controls-{store.id}", event="answered", width="content")
    if answer and answer["refusal"]:
        st.toast(as_text(answer["refusal"]))
    status.rerun_if_changed(store, drawn_as)


async def endpoint(request: Request) -> JSONResponse:
    """Carries out a `Command`. The answer's `refusal` says why it was not carried out, and is empty if it was."""
    if not _is_from_the_dashboard(request):
        return _answer("Only the dashboard's own pages can control a run.", 403)
    try:
        command = Command.model_validate_json(await request.body())
    except ValidationError:
        return _answer("The request does not name a run and an action.", 400)
    visitor = classroom.visitor_with(command.secret or request.cookies.get(classroom.COOKIE, ""))
    try:
        await run_in_threadpool(_carry_out, command, visitor)
    except FuzzLensError as error:  # the run may have moved on since its buttons were drawn
        return _answer(naming_fields(error.message), 409)
    return _answer("", 200)


def _is_from_the_dashboard(request: Request) -> bool:
    # A browser sends JSON to another site only with that site's consent (CORS), which is never given here.
    is_json = request.headers.get("content-type") == "application/json"
    # A site that points its own name at this machine is not "another site" to the browser, but its name gives it away.
    return is_json and _is_allowed_host(request.headers.get("host", ""))


def _is_allowed_host(host: str) -> bool:
    """Whether a `Host` header fits Streamlit's `server.allowedHosts`, which allows any if it is empty."""
    patterns = st.get_option("server.allowedHosts") or ["*"]
    try:
        name = urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return False
    return any(fnmatchcase(name.rstrip("."), pattern.strip().lower().rstrip(".")) for pattern in patterns)


def _carry_out(command: Command, visitor: str) -> None:
    store = open_store(command.run)
    if not classroom.is_owner(visitor, store):
        raise RunError("Only the browser that started a run can pause, resume or stop it.")
    if command.action == "pause":
        control.pause(store)
    elif command.action == "resume":
        classroom.require_room(visitor)
        control.resume_in_background(store)
    else:
        stop_run(store)


def _answer(refusal: str, status_code: int) -> JSONResponse:
    return JSONResponse({"refusal": refusal}, status_code)
