"""The "Add and check" tab: choose a model and images, see their health, correct their labels, and start."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import streamlit as st

from fuzzlens import library
from fuzzlens.assessments.settings import AssessmentSettings
from fuzzlens.audits.settings import AuditSettings
from fuzzlens.campaign.settings import CampaignSettings
from fuzzlens.paths import in_classroom
from fuzzlens.scorecards.settings import ScorecardSettings
from fuzzlens.settings import bundled
from fuzzlens.settings.referee import LEARN
from fuzzlens.text import listed
from pages.components import layout, navigation, sources, starting
from pages.components.fields import help_of
from pages.components.markup import what_was_tested
from pages.components.messages import explained
from pages.components.titles import TITLES
from pages.library import corrections, health_report, label_mapping, learn_referee, reading
from pages.library.add_images import add_images
from pages.library.add_model import add_model
from pages.library.new_entry import just_added

if TYPE_CHECKING:
    from fuzzlens.health.results import Health

_IMAGENET_PREFIXES = ("timm:", "torchvision:", "hf:")
_IMAGENET_CONFIDENCE = 0.5  # among a thousand classes, even a good referee is seldom 90% sure


def check_tab() -> None:
    with st.container(horizontal=True, vertical_alignment="bottom"):
        model = _choose_entry("model", "Model", sources.known_models(), "Choose a model")
        if not in_classroom() and _add_button("Add a model", is_next_step=not model):
            add_model()
        data = _choose_entry("data", "Images", sources.known_data(), "Choose images")
        if _add_button("Add images", is_next_step=bool(model) and not data):
            add_images()
        referee = _choose_referee(model, data)
    if not model or not data:
        st.info("Add or choose a model and some images. FuzzLens then checks that they fit, before any run.")
        return
    values = {"model": model, "data": data, "referee": referee, **corrections.of_session(model, data)}
    if referee.startswith(_IMAGENET_PREFIXES):
        values["referee_confidence"] = _IMAGENET_CONFIDENCE
    has_report = False
    with st.container(), explained():
        _report(CampaignSettings.build(values))
        has_report = True
    reading.editor(model, data, expanded=not has_report)


def _choose_entry(kind: library.Kind, label: str, titles: dict[str, str], placeholder: str) -> str | None:
    key = f"check-{kind}"
    if source := just_added(kind):
        st.session_state[key] = source
    return st.selectbox(
        label,
        titles,
        index=None,
        format_func=titles.__getitem__,
        placeholder=placeholder,
        key=key,
        persist_state="session",
    )


def _add_button(label: str, *, is_next_step: bool) -> bool:
    return st.button(label, icon=":material/add:", type=layout.button_type(is_next_step))


def _choose_referee(model: str | None, data: str | None) -> str:
    """The referee. It moves to the one that suits the model and the images, unless the user has chosen another."""
    titles = sources.known_referees(can_learn=True)
    needs_own = model and data and data not in bundled.DATA and bundled.family_of(model, data) is None
    suited = LEARN if needs_own and LEARN in titles else "auto"
    suited_before = st.session_state.get("check-suited-referee", "auto")
    if suited != suited_before and st.session_state.get("check-referee", suited_before) == suited_before:
        st.session_state["check-referee"] = suited
    st.session_state["check-suited-referee"] = suited
    hint = help_of(CampaignSettings, "referee")
    return st.selectbox(
        "Referee", titles, format_func=titles.__getitem__, help=hint, key="check-referee", persist_state="session"
    )


def _choose_training_images(data: str) -> str | None:
    titles = {source: title for source, title in sources.known_data().items() if source != data}
    hint = help_of(AssessmentSettings, "train_data")
    label = "Its training images, if you have added them"
    return st.selectbox(
        label, titles, None, titles.__getitem__, help=hint, key="check-training", persist_state="session"
    )


def _report(settings: CampaignSettings) -> None:
    health = health_report.check(settings)
    left, right = st.columns([52, 48], gap="large")
    with left:
        health_report.checks(health)
        learn_referee.offer(settings, health)
        training = _choose_training_images(settings.data)
        # The buttons are above the layers' box, but need its value.
        buttons = st.container(horizontal=True)
    with right:
        health_report.as_the_model_sees_them(health)
    label_mapping.editor(settings, health)
    only_layers = health_report.choose_layers(health)
    health_report.skipped_files(health)
    what_was_tested(health.tested)
    campaign = health.first_campaign(settings).model_copy(update={"only_layers": tuple(only_layers)})
    with buttons:
        _buttons(campaign, training, health)
    if not health.fault:
        st.code(AssessmentSettings.like(campaign, train_data=training).command(), "shell", wrap_lines=True)


def _correction_title(changes: Mapping[str, Any]) -> str:
    """What the button does, as in `Use normalisation half and reorder the class names`."""
    actions = {"classes": "reorder the class names", "mapping": "map labels as the model reads them"}
    text = listed([actions.get(field) or f"use {TITLES[field].lower()} {value}" for field, value in changes.items()])
    return text[0].upper() + text[1:]


def _buttons(campaign: CampaignSettings, training: str | None, health: "Health") -> None:
    is_allowed = not (in_classroom() and "size" in health.fix)
    if health.corrections and is_allowed:
        title = _correction_title(health.corrections)
        icon = ":material/healing:"
        st.button(title, type="primary", icon=icon, on_click=corrections.follow, args=(campaign, health.corrections))
    is_ready = not health.corrections
    cannot_start = health.fault is not None
    hint = "An audit, a scorecard and a survey, in one report: why the model fails, how often, where, and what next."
    if layout.start_button("Assess this model", primary=is_ready, disabled=cannot_start, help=hint):
        with explained():
            starting.check_and_start(AssessmentSettings.like(campaign, train_data=training))
    hint = "Its real mistakes, and their causes: shortcuts, wrong labels, copies of training images, and weak groups."
    if st.button("Audit only", disabled=cannot_start, help=hint):
        with explained():
            starting.check_and_start(AuditSettings.like(campaign, train_data=training))
    hint = "Measure how often the model fails under blur, noise, weather and more, on all the images."
    if st.button("Scorecard only", disabled=cannot_start, help=hint):
        starting.start(ScorecardSettings.like(campaign))
    hint = "A minute's survey, which seeks different weaknesses under blur, noise, weather and warps."
    if st.button("Survey only", disabled=cannot_start, help=hint):
        starting.start(campaign)
    if st.button("Customise", disabled=cannot_start):
        starting.fill_campaign_form(campaign, "your model and images")
        navigation.go_to("campaign")
    st.button("Check again", icon=":material/refresh:", on_click=health_report.forget, type="tertiary")
