"""What a user has entered into the forms, kept across a reload.

A reload starts a new Streamlit session, so each change is also written to a small file, which the URL names.
"""

import json
import re
import secrets
from contextlib import suppress
from pathlib import Path
from typing import Any

import streamlit as st

from fuzzlens.paths import home, write_whole
from pages.components.address import draft_name, name_draft

_MAX_DRAFTS = 500
_NAME = re.compile(r"[0-9a-f]{16}")


def entries() -> dict[str, Any]:
    """This tab's entries, by the key of their widget."""
    if "draft-entries" not in st.session_state:
        name = draft_name()
        st.session_state["draft-entries"] = _read(name)
        st.session_state["draft-in-url"] = name if st.session_state["draft-entries"] else ""
    if name := st.session_state["draft-in-url"]:  # a move to another page takes it out of the URL
        name_draft(name)
    return st.session_state["draft-entries"]


def restore(key: str) -> None:
    """Gives a widget that is about to be drawn for the first time the value that was entered into it."""
    entered = entries()
    if key in entered and key not in st.session_state:
        st.session_state[key] = entered[key]


def keep(key: str) -> None:
    """Keeps what the session holds under `key`, which must be plain values."""
    entered = entries()
    entered[key] = st.session_state[key]
    if "draft-file" not in st.session_state:
        # Each session writes a file of its own, so that a copied link cannot change the original's form.
        st.session_state["draft-file"] = secrets.token_hex(8)
        _forget_oldest()
    name = st.session_state["draft-file"]
    with suppress(OSError):  # on a full disk the form still works, until a reload
        write_whole(_folder() / f"{name}.json", json.dumps(entered).encode())
        st.session_state["draft-in-url"] = name
        name_draft(name)


def put(key: str, value: Any) -> None:
    """Sets a value as if the user had entered it."""
    st.session_state[key] = value
    keep(key)


def _folder() -> Path:
    return home() / "drafts"


def _read(name: str) -> dict[str, Any]:
    if not _NAME.fullmatch(name):
        return {}
    try:
        entered = json.loads((_folder() / f"{name}.json").read_bytes())
    except (OSError, ValueError):
        st.toast("What was entered into this form is no longer kept, so it starts afresh.")
        return {}
    return entered


def _forget_oldest() -> None:
    with suppress(OSError):
        newest_first = sorted(_folder().glob("*.json"), key=lambda path: path.stat().st_mtime, reverse=True)
        for path in newest_first[_MAX_DRAFTS:]:
            path.unlink()
