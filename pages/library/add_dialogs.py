"""The dialogs that add a model or data to the library. What cannot be opened is not kept."""

from pathlib import Path, PurePosixPath
from typing import Any

import streamlit as st

from fuzzlens import library
from fuzzlens.classroom import policy as limits
from fuzzlens.errors import SettingsError
from fuzzlens.formats import checkpoint_format
from fuzzlens.paths import in_classroom
from fuzzlens.settings.files import anchor_paths
from fuzzlens.settings.model_and_data import NORMALISATIONS, OF_MODEL, ModelAndDataSettings
from pages.components import classroom, runs, sources
from pages.components.fields import help_of
from pages.components.frame import explained

ARCHITECTURES = (
    *(
        f"torchvision:{name}"
        for name in ("resnet18", "resnet34", "resnet50", "vgg11", "vgg16", "vgg19", "mobilenet_v2")
    ),
    *(f"timm:{name}" for name in ("resnet18", "resnet50", "efficientnet_b0", "convnext_tiny", "vit_base_patch16_224")),
)
_FOLDER, _FILES, _PATH = "Upload a folder", "Upload files or a zip", "A path on this machine"


def _chosen(kind: library.Kind, entry: library.Entry) -> None:
    st.session_state[f"added-{kind}"] = entry.source
    st.rerun()


def _file_or_text(label: str, field: str, typed: str, example: str) -> tuple[Any, str]:
    upload = st.file_uploader(label, help=help_of(ModelAndDataSettings, field), key=f"add-{field}")
    return upload, sources.typed_path(st.text_input(typed, placeholder=example))


@st.dialog("Add a model", width="large")
def add_model() -> None:
    hint = "Choose one, or type any timm:NAME, torchvision:NAME or path/to/model.py:callable."
    model = st.selectbox("Architecture", ARCHITECTURES, None, placeholder=hint, help=hint, accept_new_options=True)
    left, right = st.columns(2)
    with left:
        given = {
            "weights": _file_or_text(
                "Checkpoint", "weights", "Or its path", "With none, pretrained weights are downloaded"
            )
        }
    with right:
        given["classes"] = _file_or_text("Class names (optional)", "classes", "Or the names in order", "cat, dog")
    with st.container(horizontal=True):
        name = st.text_input("Name", placeholder="The checkpoint's name", max_chars=80)
        size = st.text_input("Image size", placeholder="The model's own", help=help_of(ModelAndDataSettings, "size"))
        normalise = st.selectbox(
            "Normalisation", NORMALISATIONS, None, placeholder="The model's own", accept_new_options=True,
            help=help_of(ModelAndDataSettings, "normalise"),
        )  # fmt: skip
    if st.button("Add model", type="primary"):
        with explained():
            _chosen("model", _save_model(name, sources.typed_path(model or ""), given, size, normalise))


def _save_model(
    name: str, model: str, given: dict[str, tuple[Any, str]], size: str, normalise: str | None
) -> library.Entry:
    if not model or model.startswith(library.PREFIX):
        raise SettingsError("No architecture is given. A checkpoint holds only weights, so choose what they are for.")
    typed = {field: text or None for field, (_, text) in given.items()}
    checked = ModelAndDataSettings.build({**typed, "size": size, "normalise": normalise}).plain()
    upload, path = given["weights"]
    name = name.strip() or Path(runs.short(upload.name if upload else path)).stem[:80] or runs.short(model)[:80]
    with st.spinner("Loading the model…"), library.draft("model", name) as entry:
        entry.values.update(
            anchor_paths({"model": model, **{key: checked[key] for key in OF_MODEL if key in checked}}, Path.cwd())
        )
        entry.values.update({key: entry.upload(file.name, file.getvalue()) for key, (file, _) in given.items() if file})
        if "weights" in entry.values:
            checkpoint_format(entry.settings["weights"])
        from fuzzlens.models.sources import load_entry

        load_entry(entry, {})
    return entry


@st.dialog("Add images", width="large")
def add_data() -> None:
    ways = [_FOLDER, _FILES, *([] if in_classroom() else [_PATH])]
    way = st.segmented_control("From", ways, default=_FOLDER, required=True, label_visibility="collapsed")
    st.caption(
        "A folder for each class, images with a CSV of labels, or images with no labels. Any mix of sizes and formats "
        f"will do.{'' if in_classroom() else ' So will npz, npy and idx files, and torchvision data sets.'}"
    )
    uploads: Any = []
    path = ""
    if way == _PATH:
        path = sources.typed_path(st.text_input("Path", placeholder=sources.DATA_EXAMPLE, help="It is not copied."))
    else:
        most = limits.UPLOAD_MEGABYTES if in_classroom() else None
        several: Any = "directory" if way == _FOLDER else True
        uploads = st.file_uploader(
            way, accept_multiple_files=several, max_upload_size=most, label_visibility="collapsed"
        )
    name = st.text_input("Name", placeholder="The folder's name", max_chars=80)
    if st.button("Add images", type="primary", key="save-data"):
        with explained():
            _chosen("data", _save_data(name, uploads, path))


def _save_data(name: str, uploads: list[Any], path: str) -> library.Entry:
    if not uploads and not path:
        raise SettingsError("There are no images yet. Choose some, and wait until they have been uploaded.")
    if in_classroom():
        limits.admit_upload({file.name: file.size for file in uploads}, len(sources.own_entries("data")))
    top = PurePosixPath(uploads[0].name).parts if uploads else (runs.short(path),)
    name = name.strip() or ("My images" if len(top) == 1 and len(uploads) > 1 else top[0][:80])
    with st.spinner("Reading the images…"), library.draft("data", name, classroom.current_visitor()) as entry:
        from fuzzlens.data.sources import load_entry, main_upload

        saved = [entry.upload(file.name, file.getvalue()) for file in uploads]
        entry.values.update({"data": main_upload(saved)} if saved else anchor_paths({"data": path}, Path.cwd()))
        load_entry(entry)
    return entry
