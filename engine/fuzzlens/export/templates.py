"""The templates of the HTML reports, which are in `assets/web`."""

from collections.abc import Callable
from functools import partial

import jinja2

from fuzzlens.paths import ASSETS
from fuzzlens.pictures import data_url


def template(name: str, *, class_name: Callable[[int], str], picture_side: int) -> jinja2.Template:
    """A template that escapes every value. Its `data_url` filter shrinks a picture to at most `picture_side` pixels."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(ASSETS / "web"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["data_url"] = partial(data_url, side=picture_side)
    environment.filters["class_name"] = class_name
    environment.filters["thousands"] = "{:,}".format
    return environment.get_template(name)
