"""A widget for any setting, derived from its type, bounds and description."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, get_args, get_origin

import streamlit as st
from pydantic.fields import FieldInfo

from fuzzlens.settings.base import Settings
from fuzzlens.settings.components import Component
from fuzzlens.settings.numbers import Draw, Drawn, Number, Range, extremes, in_levels, spell
from pages.components import drafts

_DRAW_MODES = ("range", "value", "list")
# Steps of a widget add up to numbers such as 0.30000000000000004, which are rounded to these decimals.
_BOX_DECIMALS = 9
_SLIDER_DECIMALS = 6


def help_of(owner: type[Settings], field: str) -> str:
    """A field's description, on one line."""
    return " ".join((owner.model_fields[field].description or "").split())


@dataclass(frozen=True)
class Fields:
    """Draws widgets whose keys start with `prefix`. Under a new prefix they start afresh from the values given.

    What its methods return is not yet validated. If it `is_kept`, what the user enters outlasts a move to another page
    and a reload.
    """

    prefix: str
    is_kept: bool = True

    def under(self, name: str) -> "Fields":
        return replace(self, prefix=self.key(name))

    def key(self, name: str) -> str:
        return f"{self.prefix}.{name}"

    def persistent(self, name: str) -> dict[str, Any]:
        """The arguments that give a widget its key, and keep its value."""
        key = self.key(name)
        if not self.is_kept:
            return {"key": key}
        drafts.restore(key)
        return {"key": key, "persist_state": "session", "on_change": drafts.keep, "args": (key,)}

    def entered(self, name: str, default: Any = None) -> Any:
        """What a widget holds, before it is drawn."""
        return st.session_state.get(self.persistent(name)["key"], default)

    def with_entered(self, name: str, titles: Mapping[str, str]) -> dict[str, str]:
        """A widget's options, and any that it holds which are gone. Streamlit would silently choose another."""
        entered = self.entered(name) or []
        gone = [option for option in ([entered] if isinstance(entered, str) else entered) if option not in titles]
        return {**titles, **{option: f"{option} (deleted)" for option in gone}}

    def setting(self, settings: Settings, field: str, label: str | None = None) -> Any:
        """The widget that suits one field of `settings`."""
        info = type(settings).model_fields[field]
        value = getattr(settings, field)
        label = label or field.replace("_", " ")
        hint = help_of(type(settings), field)
        if options := _options(info):
            index = options.index(value or "")
            return st.selectbox(label, options, index, _option_title, help=hint, **self.persistent(field))
        bounds = _bounds(info)
        if isinstance(bounds, Draw):
            return self._drawn(field, value, bounds, hint)
        if bounds:
            optional = type(None) in get_args(info.annotation)
            return self._number(field, label, value, bounds, hint, optional=optional)
        return st.text_input(label, "" if value is None else str(value), help=hint, **self.persistent(field)).strip()

    def row(self, settings: Settings, labels: Mapping[str, str]) -> dict[str, Any]:
        """Widgets side by side for the fields that `labels` names."""
        with st.container(horizontal=True):
            return {field: self.setting(settings, field, label) for field, label in labels.items()}

    def words(self, settings: Settings, field: str, label: str, placeholder: str) -> list[str]:
        """A list of whatever the user types."""
        given = list(getattr(settings, field))
        return st.multiselect(
            label,
            given,
            default=given,
            help=help_of(type(settings), field),
            placeholder=placeholder,
            accept_new_options=True,
            **self.persistent(field),
        )

    def parameters(self, component: Component) -> dict[str, Any]:
        """Widgets for all of a component's parameters. The result is the table that its family parses."""
        fields = self.under(component.name)
        values = {field: fields.setting(component, field) for field in type(component).model_fields}
        return {"name": component.name, **values}

    def _number(self, field: str, label: str, value: Any, bounds: Number, hint: str, *, optional: bool) -> Any:
        arguments = self.persistent(field)
        if bounds.whole:
            arguments |= {"step": 1, "format": "%d"}
        else:
            arguments |= {"step": 0.01, "format": "%g"}
        start = None if value is None else _number_type(bounds)(value)
        if optional:
            # Only a box that starts empty can be emptied again, so an optional one gets its value through the state.
            st.session_state.setdefault(arguments["key"], start)
            start = None
        with st.container(gap=None):
            chosen = st.number_input(label, value=start, help=hint, placeholder="not set", **arguments)
            if bounds.pixels and chosen is not None:
                st.caption(in_levels(chosen))
        if chosen is None or chosen == value:
            return chosen
        return round(chosen, _BOX_DECIMALS)

    def _drawn(self, field: str, value: Drawn, bounds: Draw, hint: str) -> Any:
        """A parameter that is one value, or is drawn from a range or a list, beside a box that says which."""
        value_column, mode_column = st.columns([7, 3], vertical_alignment="center")
        mode = mode_column.selectbox(
            f"How {field} is drawn",
            _DRAW_MODES,
            _DRAW_MODES.index(_mode_of(value)),
            label_visibility="collapsed",
            **self.persistent(f"{field}.mode"),
        )
        arguments = self.persistent(f"{field}.{mode}")
        with value_column.container(gap=None):
            if mode == "list":
                listed = value if isinstance(value, tuple) else tuple(dict.fromkeys(extremes(value)))
                hint = f"{hint} Separate the values with commas."
                return st.text_input(field, spell(listed), help=hint, **arguments)
            return _slider(field, value, bounds, is_range=mode == "range", help=hint, **arguments)


def _slider(label: str, value: Drawn, bounds: Draw, *, is_range: bool, **arguments: Any) -> Any:
    """A slider with one handle or two, which reaches `value` even if that is outside the usual span."""
    number = _number_type(bounds)
    smallest, largest = extremes(value)
    low, high = bounds.slider or (bounds.low, bounds.high)
    chosen: Any = st.slider(
        label,
        min_value=number(min(low, smallest)),
        max_value=number(max(high, largest)),
        value=(number(smallest), number(largest)) if is_range else number(largest),
        step=1 if bounds.whole else _slider_step(high - low),
        format="%g",
        **arguments,
    )
    handles = chosen if is_range else [chosen]
    # A handle that has not been moved keeps all its decimals.
    picked = [handle if handle in (smallest, largest) else round(handle, _SLIDER_DECIMALS) for handle in handles]
    if bounds.pixels and any(picked):
        st.caption(" to ".join(map(in_levels, picked)))
    if is_range:
        return {"low": picked[0], "high": picked[1]}
    return picked[0]


def _slider_step(span: float) -> float:
    if span > 20:
        return 1.0
    return 0.01 if span > 0.45 else 0.005


def _number_type(bounds: Number) -> Any:
    return int if bounds.whole else float


def _mode_of(value: Drawn) -> str:
    if isinstance(value, Range):
        return "range"
    return "list" if isinstance(value, tuple) else "value"


def _options(info: FieldInfo) -> list[str]:
    """The values of a field that is a `Literal`. For an optional one, the empty text stands for None."""
    if get_origin(info.annotation) is Literal:
        return list(get_args(info.annotation))
    for part in get_args(info.annotation):
        if get_origin(part) is Literal:
            return ["", *get_args(part)]
    return []


def _option_title(option: str) -> str:
    return option or "automatic"


def _bounds(info: FieldInfo) -> Number | None:
    """The `Number` that a field is annotated with, which for an optional field is inside the union."""
    markers = list(info.metadata)
    for option in get_args(info.annotation):
        markers += getattr(option, "__metadata__", ())
    return next((marker for marker in markers if isinstance(marker, Number)), None)
