"""The Library's first tab: choose a model and data, see their health, mend their labels, and start."""

from html import escape
from typing import TYPE_CHECKING, Any

import streamlit as st

from fuzzlens import library
from fuzzlens.paths import in_classroom
from fuzzlens.presentation.command import to_command
from fuzzlens.settings import CampaignSettings
from fuzzlens.settings.model_and_data import SKIP, read_mapping
from fuzzlens.text import plural
from pages.campaign.form import fill_form
from pages.components import frame, markup, runs, sources, status
from pages.components.fields import help_of
from pages.components.frame import as_text, explained
from pages.library import add_dialogs

if TYPE_CHECKING:
    from fuzzlens.health import Group, Health

_MARKS = {"good": "✓", "warning": "!", "fault": "✗"}
_MOST_GROUPS = 24


def check_tab() -> None:
    values = _choices()
    # What the user has mended for this pair, until the page is closed. The library's own entries keep it for good.
    mended = st.session_state.setdefault("mended", {}).setdefault((values["model"], values["data"]), {})
    if not values["model"] or not values["data"]:
        st.info("Add or choose a model and some images. FuzzLens then checks that they fit, before any run.")
        return
    with explained():
        settings = CampaignSettings.build(
            {"referee_confidence": 0.5 if _knows_imagenet(values["referee"]) else 0.9, **values, **mended}
        )
        _report(settings, _health(settings), mended)


def _knows_imagenet(referee: str) -> bool:
    """Among a thousand classes, even a good referee is seldom 90% sure."""
    return referee.startswith(("timm:", "torchvision:"))


def _choose(kind: library.Kind, label: str, options: dict[str, str], placeholder: str) -> str | None:
    if added := st.session_state.pop(f"added-{kind}", None):
        st.session_state[f"check-{kind}"] = added
    return st.selectbox(
        label, options, None, options.__getitem__, placeholder=placeholder, key=f"check-{kind}", persist_state="session"
    )


def _choices() -> dict[str, Any]:
    with st.container(horizontal=True, vertical_alignment="bottom"):
        model = _choose("model", "Model", sources.known_models(), "Choose a model")
        if not in_classroom() and st.button(
            "Add a model", icon=":material/add:", type="secondary" if model else "primary"
        ):
            add_dialogs.add_model()
        data = _choose("data", "Images", sources.known_data(), "Choose images")
        if st.button("Add images", icon=":material/add:", type="primary" if model and not data else "secondary"):
            add_dialogs.add_data()
        referees = {"auto": "Automatic", "none": "None", **sources.known_models()}
        hint = help_of(CampaignSettings, "referee")
        referee = st.selectbox(
            "Referee", referees, 0, referees.__getitem__, help=hint, key="check-referee", persist_state="session"
        )
    return {"model": model, "data": data, "referee": referee}


def _health(settings: CampaignSettings) -> "Health":
    """Kept until the choice changes, or the user asks again."""
    if st.session_state.get("checked", (None,))[0] != settings:
        with st.spinner("Checking the model on these images…"):
            from fuzzlens.health import check_health

            st.session_state["checked"] = settings, check_health(settings.model_copy(update={"device": "cpu"}))
    return st.session_state["checked"][1]


def _again() -> None:
    st.session_state.pop("checked", None)


def _report(settings: CampaignSettings, health: "Health", mended: dict[str, Any]) -> None:
    left, right = st.columns([52, 48], gap="large")
    with left:
        st.subheader("Health check")
        _checks(health)
        status.notes(health.notes)
        actions = st.container(horizontal=True)
    with right:
        _views(health)
    _labels(settings, health, mended)
    layers = _layers(health)
    if health.skipped:
        with st.expander(f"{plural(len(health.skipped), 'file')} left out", len(health.skipped) <= 6):
            st.text("\n".join(health.skipped[:1000]))
    campaign = health.first_campaign(settings).model_copy(update={"only_layers": tuple(layers)})
    with actions:
        _actions(campaign, health, mended)
    if not health.fault:
        st.code(to_command(campaign), "shell", wrap_lines=True)


def _checks(health: "Health") -> None:
    def detail(name: str, state: str, text: str) -> str:
        return (
            "Nothing says which class each folder is. Choose below."
            if state == "fault" and name != "Stability"
            else text
        )

    rows = "".join(
        f'<i class="{each.status}" role="img" aria-label="{each.status}">{_MARKS[each.status]}</i>'
        f"<span>{escape(each.name)}</span><b>{escape(each.value)}</b>"
        f'<span class="fl-muted">{escape(detail(each.name, each.status, each.detail))}</span>'
        for each in health.checks
    )
    st.html(f'<div class="fl-checks">{rows}</div>')


def _views(health: "Health") -> None:
    if not health.views:
        return
    st.subheader("As the model sees them")
    said = (
        f"{'' if view.label is None else view.label + chr(10)}→ {health.class_names[view.prediction]}"
        for view in health.views
    )
    markup.gallery([(view.image, text, view.wrong) for view, text in zip(health.views, said, strict=True)], columns=6)
    height, width, channels = health.shape
    form = f"{height}×{width} in {'grey' if channels == 1 else 'colour'}"
    st.caption(f"{plural(health.images, 'image')}, read at {form}. Under each: its label → the model's answer.")


def _actions(campaign: CampaignSettings, health: "Health", mended: dict[str, Any]) -> None:
    if health.fix and not (in_classroom() and "size" in health.fix):
        ((key, value),) = health.fix.items()
        label = f"Use {sources.DETAILS[key].lower()} {value}"
        st.button(label, type="primary", icon=":material/healing:", on_click=_mend, args=(campaign, mended, health.fix))
    relabel = _labels_in_doubt(health) and bool(health.likely_mapping)
    if relabel and st.button("Map labels as the model reads them", type="primary", icon=":material/healing:"):
        _map(campaign, mended, health.likely_mapping)
    kind: Any = "secondary" if health.fix or relabel else "primary"
    hint = "A minute of the adaptive strategy with eight everyday changes."
    if st.button("Start campaign", type=kind, icon=":material/play_arrow:", disabled=bool(health.fault), help=hint):
        runs.start(campaign)
    if st.button("Customise", disabled=bool(health.fault)):
        fill_form(campaign, "your model and images")
        st.switch_page(frame.page("campaign"))
    st.button("Check again", icon=":material/refresh:", on_click=_again, type="tertiary")


def _mend(settings: CampaignSettings, mended: dict[str, Any], changes: dict[str, Any]) -> None:
    if entry := library.find("model", settings.model):
        entry.update(**changes)
    else:
        mended.update(changes)
    _again()


def _map(settings: CampaignSettings, mended: dict[str, Any], pairs: list[str]) -> None:
    entry = library.find("data", settings.data)
    merged = read_mapping([*(entry.mapping(settings.model) if entry else settings.mapping), *pairs])
    pairs = [f"{label}={target}" for label, target in merged.items()]
    if entry:
        entry.set_mapping(settings.model, pairs)
    else:
        mended["mapping"] = pairs
    _again()
    st.rerun()


def _labels_in_doubt(health: "Health") -> bool:
    return any(group.target is None for group in health.groups) or "label order" in health.checks[0].detail


def _labels(settings: CampaignSettings, health: "Health", mended: dict[str, Any]) -> None:
    if not health.groups:
        return
    unmatched = sum(group.target is None for group in health.groups)
    title = f"Labels: {unmatched:,} need a class" if unmatched else f"Labels: {len(health.groups):,} matched to classes"
    with st.expander(title, _labels_in_doubt(health)):
        urgent = sorted(health.groups, key=lambda x: (x.target is not None, x.mostly in (None, x.target)))[
            :_MOST_GROUPS
        ]
        with st.form("mapping", border=False):
            grid = st.grid(4)
            chosen = {group: _group_box(grid.container(gap=None), group, health) for group in urgent}
            if len(urgent) < len(health.groups):
                st.caption(f"The {len(urgent)} most doubtful are shown.")
            if st.form_submit_button("Save mapping"):
                changed = {x.label: number for x, number in chosen.items() if number not in (None, x.target)}
                _map(
                    settings,
                    mended,
                    [f"{label}={SKIP if number == -1 else number}" for label, number in changed.items()],
                )


def _group_box(cell: Any, group: "Group", health: "Health") -> int | None:
    def name(number: int) -> str:
        text = health.class_names[number]
        return "Leave out" if number < 0 else f"class {number}" if text == str(number) else f"{text} ({number})"

    place = None if group.target is None else group.target + 1
    label = f"**{as_text(group.label)}**, {plural(group.images, 'image')}"
    number = cell.selectbox(label, range(-1, len(health.class_names)), place, name, placeholder="Choose its class")
    if group.mostly is not None:
        cell.caption(f"{group.share:.0%} are read as {as_text(name(group.mostly))}")
    return number


def _layers(health: "Health") -> list[str]:
    if not health.layers:
        return []
    titles = {layer.name: f"{layer.name} ({layer.width:,})" for layer in health.layers}
    with st.expander(f"Layers: {len(titles):,}"):
        hint = "Coverage is measured on these. The number is each layer's neurons."
        return st.multiselect("Only these layers", titles, format_func=titles.__getitem__, placeholder="All", help=hint)
