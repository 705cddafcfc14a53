"""The Health check tab: whether a model and its images fit, what would mend them, and the start of an assessment."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import streamlit as st

from fuzzlens.assessments.settings import AssessmentSettings
from fuzzlens.campaign.settings import CampaignSettings
from fuzzlens.paths import in_classroom
from fuzzlens.settings import bundled
from fuzzlens.settings.referee import LEARN
from fuzzlens.text import listed
from pages.components import layout, navigation, sources, starting
from pages.components.fields import help_of
from pages.components.markup import what_was_tested
from pages.components.messages import explained
from pages.components.subjects import Subject
from pages.components.titles import TITLES
from pages.models import corrections, health_report, label_mapping, learn_referee, reading
from pages.models.address import ModelsAddress

if TYPE_CHECKING:
    from fuzzlens.health.results import Health

_IMAGENET_PREFIXES = ("timm:", "torchvision:", "hf:")
_IMAGENET_CONFIDENCE = 0.5  # among a thousand classes, even a good referee is seldom 90% sure


def health_check(address: ModelsAddress, subject: Subject) -> None:
    subject.require_startable()
    referees = sources.known_referees(can_learn=True)
    others = {key: title for key, title in sources.known_data().items() if key != address.data}
    model, data = subject.values["model"], subject.values["data"]
    needs_own = data not in bundled.DATA and bundled.family_of(model, data) is None
    suited = LEARN if needs_own and LEARN in referees else "auto"
    address = address.settle(
        referee=address.referee if address.referee in referees else suited,
        train=address.train if address.train in others else "",
    )
    values = {**subject.values, "referee": address.referee}
    if address.referee.startswith(_IMAGENET_PREFIXES):
        values["referee_confidence"] = _IMAGENET_CONFIDENCE
    left, right = st.columns([52, 48], gap="large")
    report_place = left.container()
    with left.container(horizontal=True):
        for field, label, titles, setting in (
            ("referee", "Referee", referees, "referee"),
            ("train", "Training images", {"": "None", **others}, "train_data"),
        ):
            hint = help_of(AssessmentSettings, setting)
            st.selectbox(label, titles, format_func=titles.__getitem__, help=hint, **address.widget(field))
    health = None
    with report_place, explained():
        settings = CampaignSettings.build(values)
        health = health_report.check(settings)
        health_report.checks(health)
        learn_referee.offer(settings, health)
    if health:
        with right:
            health_report.as_the_model_sees_them(health)
        label_mapping.editor(subject, health)
        only_layers = health_report.choose_layers(health)
        health_report.skipped_files(health)
        what_was_tested(health.tested)
        campaign = health.first_campaign(settings).model_copy(update={"only_layers": tuple(only_layers)})
        with left.container(horizontal=True):
            _buttons(subject, campaign, address.train or None, health)
        if not health.fault:
            command = AssessmentSettings.like(campaign, train_data=address.train or None).command()
            st.code(command, "shell", wrap_lines=True)
    reading.editor(subject, expanded=health is None)


def _correction_title(changes: Mapping[str, Any]) -> str:
    """What the button does, as in `Use normalisation half and reorder the class names`."""
    actions = {"classes": "reorder the class names", "mapping": "map labels as the model reads them"}
    text = listed([actions.get(field) or f"use {TITLES[field].lower()} {value}" for field, value in changes.items()])
    return text[0].upper() + text[1:]


def _buttons(subject: Subject, campaign: CampaignSettings, training: str | None, health: "Health") -> None:
    is_allowed = not (in_classroom() and "size" in health.fix)
    if health.corrections and is_allowed:
        title = _correction_title(health.corrections)
        icon = ":material/healing:"
        st.button(title, type="primary", icon=icon, on_click=corrections.follow, args=(subject, health.corrections))
    is_ready = not health.corrections
    cannot_start = health.fault is not None
    hint = "An audit, a scorecard and a survey, in one report: why the model fails, how often, where, and what next."
    if layout.start_button("Assess this model", primary=is_ready, disabled=cannot_start, help=hint):
        with explained():
            starting.check_and_start(AssessmentSettings.like(campaign, train_data=training))
    hint = "A minute's survey, which seeks different weaknesses under blur, noise, weather and warps."
    if st.button("Survey only", disabled=cannot_start, help=hint):
        starting.start(campaign)
    if st.button("Customise", disabled=cannot_start):
        starting.fill_campaign_form(campaign, subject.title)
        navigation.go_to("campaign")
    st.button("Check again", icon=":material/refresh:", on_click=health_report.forget, type="tertiary")
