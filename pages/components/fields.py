"""A widget for any setting, derived from its type, bounds and description."""

from dataclasses import dataclass
from typing import Any, Literal, get_args, get_origin

import streamlit as st
from pydantic.fields import FieldInfo

from fuzzlens.settings.base import Component, Settings
from fuzzlens.settings.numbers import Draw, Drawn, Number, Range, extremes, in_levels, spell

_MODES = ("range", "value", "list")


def help_of(owner: type[Settings], field: str) -> str:
    return " ".join((owner.model_fields[field].description or "").split())


@dataclass(frozen=True)
class Fields:
    """Draws widgets under a key prefix. A new prefix starts them afresh from the values given."""

    prefix: str

    def under(self, name: str) -> "Fields":
        return Fields(f"{self.prefix}.{name}")

    def kept(self, name: str) -> dict[str, Any]:
        """Arguments that keep a widget's value while it is hidden or its page is left."""
        return {"key": f"{self.prefix}.{name}", "persist_state": "session"}

    def setting(self, settings: Settings, field: str, label: str | None = None) -> Any:
        """One field of `settings`. The result is not yet validated."""
        info, value = type(settings).model_fields[field], getattr(settings, field)
        label, hint = label or field.replace("_", " "), help_of(type(settings), field)
        if get_origin(info.annotation) is Literal:
            options = get_args(info.annotation)
            return st.selectbox(label, options, options.index(value), help=hint, **self.kept(field))
        bounds = _bounds(info)
        if isinstance(bounds, Draw):
            return self._drawn(field, value, bounds, hint)
        if bounds:
            return self._number(field, label, value, bounds, hint, optional=type(None) in get_args(info.annotation))
        return st.text_input(label, value or "", help=hint, **self.kept(field)).strip()

    def words(self, settings: Settings, field: str, label: str, placeholder: str) -> list[str]:
        """A list of whatever the user types."""
        given, hint = list(getattr(settings, field)), help_of(type(settings), field)
        return st.multiselect(
            label, given, given, help=hint, placeholder=placeholder, accept_new_options=True, **self.kept(field)
        )

    def parameters(self, component: Component) -> dict[str, Any]:
        """All of a component's parameters, as the table that its family parses."""
        fields = self.under(component.name)
        return {"name": component.name, **{field: fields.setting(component, field) for field, _ in component}}

    def _number(self, field: str, label: str, value: Any, bounds: Number, hint: str, *, optional: bool) -> Any:
        kind = int if bounds.whole else float
        limits = {"step": kind(1 if bounds.whole else 0.01), "format": "%d" if bounds.whole else "%g"}
        key = self.kept(field)
        # Only a box that starts empty can be emptied again, so an optional one gets its value through the state.
        if optional and key["key"] not in st.session_state:
            st.session_state[key["key"]] = None if value is None else kind(value)
        with st.container(gap=None):
            start = None if optional else kind(value)
            chosen = st.number_input(label, value=start, help=hint, placeholder="not set", **limits, **key)  # type: ignore[call-overload]
            if bounds.pixels and chosen is not None:
                st.caption(in_levels(chosen))
        return chosen if chosen in (None, value) else round(chosen, 9)

    def _drawn(self, field: str, value: Drawn, bounds: Draw, hint: str) -> Any:
        widget, switch = st.columns([7, 3], vertical_alignment="center")
        widget = widget.container(gap=None)
        mode = switch.selectbox(
            f"How {field} is drawn",
            _MODES,
            0 if isinstance(value, Range) else 2 if isinstance(value, tuple) else 1,
            label_visibility="collapsed",
            **self.kept(f"{field}.mode"),
        )
        key, ends = self.kept(f"{field}.{mode}"), extremes(value)
        if mode == "list":
            listed = value if isinstance(value, tuple) else tuple(dict.fromkeys(ends))
            return widget.text_input(field, spell(listed), help=f"{hint} Separate the values with commas.", **key)
        kind = int if bounds.whole else float
        low, high = bounds.slider or (bounds.low, bounds.high)
        step = 1 if bounds.whole or high - low > 20 else 0.01 if high - low > 0.45 else 0.005
        start: Any = tuple(map(kind, ends)) if mode == "range" else kind(ends[1])
        limits = kind(min(low, ends[0])), kind(max(high, ends[1]))
        chosen = widget.slider(field, *limits, start, kind(step), "%g", help=hint, **key)
        picked = [end if end in ends else round(end, 6) for end in (chosen if mode == "range" else [chosen])]
        if bounds.pixels and any(picked):
            widget.caption(" to ".join(map(in_levels, picked)))
        return {"low": picked[0], "high": picked[1]} if mode == "range" else picked[0]


def _bounds(info: FieldInfo) -> Number | None:
    nested = [marker for option in get_args(info.annotation) for marker in getattr(option, "__metadata__", ())]
    return next((marker for marker in (*info.metadata, *nested) if isinstance(marker, Number)), None)
