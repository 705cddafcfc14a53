"""Views as HTML, through the Jinja templates in `assets/web`. They escape every value, and hold no script."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import jinja2

from fuzzlens.paths import ASSETS
from fuzzlens.pictures import data_url, is_photograph
from fuzzlens.stats.intervals import interval
from fuzzlens.text import printable
from fuzzlens.views.account import sections
from fuzzlens.views.view import View

WEB = ASSETS / "web"


@cache
def environment(finalize: Callable[[Any], Any] | None = None) -> jinja2.Environment:
    """The templates. `finalize` is given each value before it is written."""
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(WEB),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=finalize,
    )
    templates.filters |= {
        "data_url": data_url,
        "macro_name": lambda block: type(block).__name__.lower(),
        "percent": _percent,
        "thousands": "{:,}".format,
        "interval": interval,
        "sections": sections,
    }
    templates.tests["photograph"] = lambda image: is_photograph(image.shape)
    return templates


def for_notebook(view: View) -> str:
    return printable(environment().get_template("notebook.html").render(view=view))


def report(view: View, values: Mapping[str, Any], finalize: Callable[[Any], Any]) -> str:
    """One file with nothing to fetch: the whole view, and then what was tested and with which settings.

    `values` are the `run`'s title, its `facts`, `command`, `toml` and `versions`.
    """
    templates = environment.__wrapped__(finalize)  # not kept, since each report has a `finalize` of its own
    return printable(templates.get_template("report.html").render(values, view=view))


def _percent(share: float, decimals: int = 1) -> str:
    return f"{share:.{decimals}%}"
