"""Campaign: what shall I test, and how?"""

from typing import Literal

import streamlit as st

from fuzzlens.errors import FuzzLensError
from fuzzlens.mindarmour.config import to_mutators
from fuzzlens.paths import in_classroom
from fuzzlens.presentation.command import to_command
from fuzzlens.presentation.summary import plural
from fuzzlens.settings import CampaignSettings, bundled, files
from pages.campaign.form import Values, campaign_form, fill_form, to_settings
from pages.components import classroom, markup, runs
from pages.components.custom import preload_charts
from pages.components.fields import Fields
from pages.components.frame import as_text, explained

INTRODUCTIONS = {
    "mnist": "FuzzLens changes images slightly until the model misreads them, "
    "then checks that each still shows its label.",
    "cifar10": "A slim VGG-11 on CIFAR-10's small colour photographs, with a residual network as referee.",
    "imagenet": "ResNet-18 on four sample photographs, checked by ResNet-50. The first start downloads both (150 MB).",
}


def unnamed(preset: files.Preset) -> CampaignSettings:
    """An edited preset should not keep its name, nor a referee and profile that suit only its own data."""
    settings = preset.settings
    automatic = {"referee": "auto", "profile_data": None} if bundled.family_of(settings.model, settings.data) else {}
    return settings.model_copy(update={"name": "", **automatic})


def load_upload() -> None:
    st.session_state.pop("upload-error", None)
    if upload := st.session_state["upload"]:
        try:
            settings = CampaignSettings.build(files.parse_toml(upload.getvalue(), upload.name))
            fill_form(classroom.admit(settings), upload.name)
        except FuzzLensError as error:
            st.session_state["upload-error"] = str(error)


def import_config(settings: CampaignSettings) -> None:
    hint = "MindArmour refuses no image, so the constraint becomes none. Nothing that you paste is run."
    example = "[{'method': 'Blur', 'params': {'radius': [0.5, 1]}}]"
    text = st.text_area("Or paste a MindArmour mutate_config", placeholder=example, help=hint, width=440)
    if st.button("Import"):
        with explained():
            strategy = settings.strategy if settings.strategy.mutates else "deephunter"
            changes = {"mutators": to_mutators(text), "constraint": "none", "strategy": strategy}
            fill_form(CampaignSettings.build(files.override(settings.plain(), changes)), "your mutate_config")
            st.rerun()


def preset_card(preset: files.Preset, recommended: bool) -> None:
    settings = preset.settings
    st.html(markup.image(preset.picture.read_bytes(), f"Results of {settings.name}"))
    st.markdown(f"**{settings.name}**{' :violet-badge[Start here]' if recommended else ''}")
    st.caption(preset.description)
    with st.container(horizontal=True):
        kind: Literal["primary", "secondary"] = "primary" if recommended else "secondary"
        if st.button("Start", key=f"start-{preset.name}", icon=":material/play_arrow:", type=kind, width="stretch"):
            with explained():
                runs.start(settings)
        st.button("Customise", key=f"edit-{preset.name}", on_click=fill_form, args=(unnamed(preset), settings.name))


def cards(presets: list[files.Preset], recommended: files.Preset) -> None:
    for column, preset in zip(st.columns(5), presets, strict=False):
        with column.container(border=True, key=f"preset-{preset.name}", gap="xsmall", height="stretch"):
            preset_card(preset, recommended=preset is recommended)


def in_words(settings: CampaignSettings) -> str:
    subject = f"{runs.short(settings.model)} on {plural(settings.seeds, 'seed')} from {runs.short(settings.data)}"
    if settings.budget.coverage_only:
        return f"Measure the coverage of {subject}."
    if settings.strategy.generates:
        return f"Fuzz {runs.short(settings.model)} with generated images, guided by {settings.guide.spelling}."
    guide = f" guided by {settings.guide.spelling}" if settings.strategy.guided else ""
    means = f"{plural(len(settings.mutators), 'mutator')} and " if settings.strategy.mutates else ""
    peers = f", against {' and '.join(map(runs.short, settings.peer_sources))}" if settings.peer_sources else ""
    return f"Fuzz {subject}, with {means}{settings.strategy.title}{guide}{peers}."


def actions(values: Values) -> None:
    buttons, message = st.container(horizontal=True, vertical_alignment="center"), st.container()
    settings = None
    try:
        settings = to_settings(values)
    except FuzzLensError as error:
        message.error(as_text(str(error)), icon=":material/error:")
    with buttons:
        st.header("Or build your own", width="stretch")
        with st.popover("Load", icon=":material/upload:"):
            st.file_uploader("A settings file", "toml", key="upload", on_change=load_upload, max_upload_size=1)
            if problem := st.session_state.get("upload-error"):
                st.error(as_text(problem))
            import_config(settings or CampaignSettings())
        content = files.to_toml(settings) if settings else ""
        st.download_button(
            "Save", content, "campaign.toml", on_click="ignore", icon=":material/download:", disabled=not settings,
            help="Save these settings as TOML, to load here or to give to `fuzzlens run`.",
        )  # fmt: skip
        measure = st.button("Coverage only", help="Measure the seeds' coverage, and mutate nothing.")
        start = st.button("Start campaign", type="primary", icon=":material/play_arrow:", disabled=not settings)
    with message:
        if settings:
            st.markdown(as_text(in_words(settings)))
            st.code(to_command(settings), "shell", wrap_lines=True)
        try:
            if measure:
                only = {
                    "budget": {"inputs": 0},
                    "mutators": [],
                    "referee": "none",
                    "name": "Coverage only",
                    "strategy": "random",
                    "peers": [],
                }
                runs.start_checked(to_settings(values | only))
            elif start and settings:
                runs.start_checked(settings)
        except FuzzLensError as error:
            st.error(as_text(str(error)), icon=":material/error:")


with st.container(horizontal=True, vertical_alignment="center"):
    st.title("See where an image classifier breaks", width="stretch")
    families = {name: title for name, title in bundled.FAMILIES.items() if name != "imagenet" or not in_classroom()}
    family = st.segmented_control(
        "Presets for", families, default="mnist", format_func=families.__getitem__, required=True, key="family",
        persist_state="session", label_visibility="collapsed",
    )  # fmt: skip
st.markdown(INTRODUCTIONS[family])
presets = [preset for preset in files.presets() if preset.family == family]
cards([preset for preset in presets if preset.main], presets[0])
with st.expander("Baselines and more presets", type="compact"):
    cards([preset for preset in presets if not preset.main], presets[0])

if notice := st.session_state.pop("notice", None):
    st.toast(as_text(notice), icon=":material/edit:")
bar = st.container()
fields = Fields(f"form{st.session_state.get('generation', 0)}")
values = campaign_form(fields, st.session_state.get("base") or unnamed(files.presets()[0]))
with bar:
    actions(values)
preload_charts()
