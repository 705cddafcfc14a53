"""The dialog that adds a model to the library. One that cannot be loaded is not kept."""

from dataclasses import dataclass
from pathlib import Path

import streamlit as st
from streamlit.runtime.uploaded_file_manager import UploadedFile

from fuzzlens import library
from fuzzlens.errors import SettingsError
from fuzzlens.formats import checkpoint_format
from fuzzlens.settings.files import anchor_paths
from fuzzlens.settings.model_options import NORMALISATIONS, OF_MODEL, ModelOptions
from pages.components import source_options, sources
from pages.components.fields import Fields, help_of
from pages.components.messages import explained
from pages.library.new_entry import MAX_NAME, choose_and_close

ARCHITECTURES = (
    "torchvision:resnet18",
    "torchvision:resnet34",
    "torchvision:resnet50",
    "torchvision:vgg11",
    "torchvision:vgg16",
    "torchvision:vgg19",
    "torchvision:mobilenet_v2",
    "timm:resnet18",
    "timm:resnet50",
    "timm:efficientnet_b0",
    "timm:convnext_tiny",
    "timm:vit_base_patch16_224",
)
_OTHER_FIELDS = {field: source_options.TITLES[field] for field in ("crop", "interpolation", "weights_entry", "output")}


@dataclass(frozen=True)
class _UploadOrText:
    """A setting that can be uploaded as a file or typed. The upload wins."""

    upload: UploadedFile | None
    text: str


@dataclass(frozen=True)
class _Form:
    architecture: str
    weights: _UploadOrText
    classes: _UploadOrText
    name: str
    size: str
    normalise: str | None
    others: dict[str, str | None]


@st.dialog("Add a model", width="large")
def add_model() -> None:
    form = _form()
    if st.button("Add model", type="primary"):
        with explained(source_options.in_words_of_forms):
            choose_and_close(_save(form))


def _form() -> _Form:
    hint = "Choose one, or type any timm:NAME, torchvision:NAME or path/to/model.py:callable."
    architecture = st.selectbox(
        "Architecture", ARCHITECTURES, index=None, placeholder=hint, help=hint, accept_new_options=True
    )
    left, right = st.columns(2)
    with left:
        weights = _upload_or_text(
            "weights", "Checkpoint", "Or its path", "With none, pretrained weights are downloaded"
        )
    with right:
        classes = _upload_or_text("classes", "Class names (optional)", "Or the names in order", "cat, dog")
    with st.container(horizontal=True):
        name = st.text_input("Name", placeholder="The checkpoint's name", max_chars=MAX_NAME)
        size = st.text_input("Image size", placeholder="The model's own", help=help_of(ModelOptions, "size"))
        normalise = st.selectbox(
            "Normalisation",
            NORMALISATIONS,
            index=None,
            placeholder="The model's own",
            accept_new_options=True,
            help=help_of(ModelOptions, "normalise"),
        )
    others = source_options.row(Fields("add-model", is_kept=False), ModelOptions(), _OTHER_FIELDS)
    return _Form(
        architecture=sources.typed_path(architecture or ""),
        weights=weights,
        classes=classes,
        name=name.strip(),
        size=size,
        normalise=normalise,
        others=others,
    )


def _upload_or_text(field: str, upload_label: str, text_label: str, placeholder: str) -> _UploadOrText:
    upload = st.file_uploader(upload_label, help=help_of(ModelOptions, field), key=f"add-{field}")
    text = st.text_input(text_label, placeholder=placeholder)
    return _UploadOrText(upload, sources.typed_path(text))


def _save(form: _Form) -> library.Entry:
    if not form.architecture or form.architecture.startswith(library.PREFIX):
        raise SettingsError("No architecture is given. A checkpoint holds only weights, so choose what they are for.")
    typed = {
        "weights": form.weights.text or None,
        "classes": form.classes.text or None,
        "size": form.size,
        "normalise": form.normalise,
        **form.others,
    }
    validated = ModelOptions.build(typed).plain()
    values = {"model": form.architecture} | {field: validated[field] for field in OF_MODEL if field in validated}
    with st.spinner("Loading the model…"), library.draft("model", form.name or _default_name(form)) as entry:
        entry.values.update(anchor_paths(values, Path.cwd()))
        for field, upload in (("weights", form.weights.upload), ("classes", form.classes.upload)):
            if upload:
                entry.values[field] = entry.upload(upload.name, upload.getvalue())
        if "weights" in entry.values:
            checkpoint_format(entry.settings["weights"])  # refuses a foreign file at once, before torch is imported
        from fuzzlens.models.sources import load_entry

        load_entry(entry, {})
    return entry


def _default_name(form: _Form) -> str:
    """The checkpoint's name, or else the architecture's."""
    checkpoint = form.weights.upload.name if form.weights.upload else form.weights.text
    name = Path(library.title(checkpoint)).stem or library.title(form.architecture)
    return name[:MAX_NAME]
