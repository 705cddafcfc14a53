"""The editor that says which of the model's classes each label or folder is."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import streamlit as st

from fuzzlens.settings.data_options import SKIP
from fuzzlens.text import plural
from pages.components.messages import as_text
from pages.components.subjects import Subject
from pages.models import corrections

if TYPE_CHECKING:
    from fuzzlens.health.results import Health, LabelGroup

MAX_LABELS = 24
_LEFT_OUT = -1  # in place of a class, as in `LabelGroup.target`


def is_in_doubt(health: "Health") -> bool:
    """Whether a label has no class, or the accuracy suggests that the labels are in another order."""
    return health.checks[0].status == "fault" or bool(health.likely_mapping)


def editor(subject: Subject, health: "Health") -> None:
    if not health.groups:
        return
    shown = sorted(health.groups, key=_most_doubtful_first)[:MAX_LABELS]
    with st.expander(_title(health.groups), expanded=is_in_doubt(health)), st.form("mapping", border=False):
        grid = st.grid(4)
        changes = []
        targets = {group.label: group.target for group in health.groups}
        for group in shown:
            with grid.container(gap=None):
                target = _choose_class(group, health.class_names)
            if target is not None and target != group.target:
                changes.append(f"{group.label}={SKIP if target == _LEFT_OUT else target}")
                targets[group.label] = target
        if len(shown) < len(health.groups):
            st.caption(f"The {len(shown)} most doubtful are shown.")
        if not st.form_submit_button("Save mapping"):
            return
        if set(targets.values()) == {_LEFT_OUT}:
            st.error("This mapping leaves out every image, so it is not saved. Give at least one label a class.")
        else:
            corrections.map_labels(subject, changes)
            st.rerun()


def _title(groups: Sequence["LabelGroup"]) -> str:
    unmatched = [group for group in groups if group.target is None]
    if unmatched:
        return f"Labels: {len(unmatched):,} need a class"
    return f"Labels: {len(groups):,} matched to classes"


def _most_doubtful_first(group: "LabelGroup") -> tuple[bool, bool]:
    """A sort key: labels with no class, then those that the model reads as another, then the rest."""
    has_class = group.target is not None
    model_agrees = group.mostly == group.target
    return has_class, model_agrees


def _choose_class(group: "LabelGroup", class_names: Sequence[str]) -> int | None:
    options = [_LEFT_OUT, *range(len(class_names))]
    target = st.selectbox(
        f"**{as_text(group.label)}**, {plural(group.images, 'image')}",
        options,
        index=None if group.target is None else options.index(group.target),
        format_func=lambda number: _class_title(number, class_names),
        placeholder="Choose its class",
    )
    st.caption(f"{group.share:.0%} are read as {as_text(_class_title(group.mostly, class_names))}")
    return target


def _class_title(number: int, class_names: Sequence[str]) -> str:
    if number == _LEFT_OUT:
        return "Leave out"
    if class_names[number] == str(number):
        return f"class {number}"
    return f"{class_names[number]} ({number})"
