"""The scripts that draw the network view, for the dashboard and for a file that opens offline."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from fuzzlens.text import printable
from fuzzlens.views.html import WEB, environment

_FOLDER = WEB / "network"
_SCRIPTS = ("common", "columns", "maps", "lanes", "paint", "card", "boundary", "main")


@cache
def script() -> str:
    """All of them as one module, whose default export is a Streamlit component."""
    return "\n".join((_FOLDER / f"{name}.js").read_text(encoding="utf-8") for name in _SCRIPTS)


@cache
def styles() -> str:
    return (_FOLDER / "network.css").read_text(encoding="utf-8")


def saved_page(values: Mapping[str, Any]) -> str:
    """One HTML file, of a `title`, a `description`, a `scene`, its neurons' `cards` and a `boundary`."""
    template = environment().get_template("network/saved.html")
    return printable(template.render(values, script=script(), styles=styles()))
