"""What can be done with the form's settings: load and save them, read them in words, and start them."""

import secrets

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from fuzzlens import library
from fuzzlens.campaign.settings import CampaignSettings, override
from fuzzlens.errors import FuzzLensError, SettingsError
from fuzzlens.mindarmour.config import to_mutators
from fuzzlens.paths import in_classroom
from fuzzlens.settings import files
from fuzzlens.settings.referee import OF_LEARNING
from fuzzlens.text import plural
from pages.campaign.form import Values
from pages.components import classroom, custom, layout, sources, starting
from pages.components.messages import as_text, explained
from pages.components.run_choice import generator_labels

_COVERAGE_ONLY: Values = {
    "name": "Coverage only",
    "budget": {"inputs": 0},
    "strategy": "random",
    "mutators": [],
    "referee": "none",
    **dict.fromkeys(OF_LEARNING),
    "peers": [],
}


def actions(values: Values, above_form: DeltaGenerator) -> None:
    """The buttons go `above_form`, and the command below it."""
    buttons = above_form.container(horizontal=True, vertical_alignment="center")
    buttons.header("Or build your own", width="content")
    settings = None
    with buttons.container(), explained():
        settings = _to_settings(values)
        st.caption(as_text(_in_words(settings)))
    if settings:
        st.code(settings.command(), "shell", wrap_lines=True)
    with buttons:
        with st.popover("Load", icon=":material/upload:"):
            _load_file()
            _import_mutate_config(settings or CampaignSettings())
        _save(settings)
        measure = st.button("Coverage only", help="Measure the seeds' coverage, and mutate nothing.")
        start = layout.start_button("Start campaign", disabled=settings is None)
    if measure or (start and settings):
        with above_form, explained():
            starting.check_and_start(_to_settings(values | _COVERAGE_ONLY if measure else values))


def _to_settings(values: Values) -> CampaignSettings:
    if not values["criteria"]:
        raise SettingsError("No criterion is chosen. Pick at least one.")
    names = [table["name"] for table in values["mutators"] if isinstance(table, dict)]
    if repeated := next((name for name in names if names.count(name) > 1), None):
        raise SettingsError(f"Two of the chosen mutators are called {repeated}. Pick one, or rename its function.")
    return starting.settings_from_form(CampaignSettings, values)


def _in_words(settings: CampaignSettings) -> str:
    model = library.model_title(settings.model, settings.weights)
    model_on_seeds = f"{model} on {plural(settings.seeds, 'seed')} from {library.title(settings.data)}"
    if settings.budget.coverage_only:
        return f"Measure the coverage of {model_on_seeds}."
    if settings.strategy.generates:
        return f"Fuzz {model} with generated images, guided by {settings.guide.spelling}."
    method = settings.strategy.title
    if settings.strategy.mutates:
        method = f"{plural(len(settings.mutators), 'mutator')} and {method}"
    if settings.strategy.guided:
        method += f" guided by {settings.guide.spelling}"
    if settings.peer_sources:
        method += f", against {' and '.join(map(library.title, settings.peer_sources))}"
    return f"Fuzz {model_on_seeds}, with {method}."


def _save(settings: CampaignSettings | None) -> None:
    """Streamlit's download button would send the file as it was before the click, without a value just typed."""
    hint = "Save these settings as TOML, to load here or to give to `fuzzlens run`."
    pressed = st.button("Save", icon=":material/download:", disabled=settings is None, help=hint)
    if pressed and settings:
        data = {"name": "campaign.toml", "text": files.to_toml(settings), "click": secrets.token_hex(8)}
        custom.run_script("download", data)


def _load_file() -> None:
    st.file_uploader("A settings file", "toml", key="upload", on_change=_read_upload, max_upload_size=1)
    if problem := st.session_state.get("upload-error"):
        st.error(as_text(problem))


def _read_upload() -> None:
    st.session_state.pop("upload-error", None)
    upload = st.session_state["upload"]
    if upload is None:
        return
    try:
        settings = CampaignSettings.build(files.parse_toml(upload.getvalue(), upload.name))
        settings = classroom.admit(settings)
        _require_offered(settings)
        starting.fill_campaign_form(settings, upload.name)
    except FuzzLensError as error:
        st.session_state["upload-error"] = error.message


def _require_offered(settings: CampaignSettings) -> None:
    """A classroom's form has no box for typing a source, so it could not show one that it does not offer."""
    if not in_classroom():
        return
    data = sources.known_data()
    for source, offered in (
        (settings.data, data),
        (settings.profile_data, data),
        (settings.generator, generator_labels()),
    ):
        if source and source not in offered:
            raise SettingsError(f"The file names {source}, which you do not have here. Add it, or edit the file.")


def _import_mutate_config(settings: CampaignSettings) -> None:
    text = st.text_area(
        "Or paste a MindArmour mutate_config",
        placeholder="[{'method': 'Blur', 'params': {'radius': [0.5, 1]}}]",
        help="MindArmour refuses no image, so the constraint becomes none. Nothing that you paste is run.",
        width=440,
    )
    if not st.button("Import"):
        return
    with explained():
        strategy = settings.strategy if settings.strategy.mutates else "deephunter"
        changes = {"mutators": to_mutators(text), "constraint": "none", "strategy": strategy}
        imported = CampaignSettings.build(override(settings.plain(), changes))
        starting.fill_campaign_form(imported, "your mutate_config")
        st.rerun()
