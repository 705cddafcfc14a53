"""The dialog that adds a model to the library. One that cannot be loaded is not kept."""

from dataclasses import dataclass
from pathlib import Path

import streamlit as st
from streamlit.runtime.uploaded_file_manager import UploadedFile

from fuzzlens import library
from fuzzlens.errors import SettingsError
from fuzzlens.formats import checkpoint_format, graph_format
from fuzzlens.settings import bundled
from fuzzlens.settings.files import anchor_paths
from fuzzlens.settings.model_options import NORMALISATIONS, OF_MODEL, ModelOptions
from pages.components import source_options, sources
from pages.components.fields import Fields, help_of
from pages.components.messages import explained
from pages.components.titles import TITLES
from pages.models.address import MAX_NAME, ModelsAddress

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
    "hf:microsoft/resnet-50",
    "hf:google/vit-base-patch16-224",
)
_FILES_HINT = (
    "A safetensors or torch.save file, or an exported model with any external weights and preprocessor_config.json."
)
_OTHER_FIELDS = {field: TITLES[field] for field in ("crop", "interpolation", "channels", "weights_entry", "output")}


@dataclass(frozen=True)
class _UploadOrText:
    """A setting that can be uploaded as a file or typed."""

    upload: UploadedFile | None
    text: str


@dataclass(frozen=True)
class _ModelForm:
    architecture: str
    model_files: list[UploadedFile]
    path: str
    classes: _UploadOrText
    name: str
    size: str
    normalise: str | None
    others: dict[str, str | None]


def add_model(address: ModelsAddress) -> None:
    form = _form()
    if st.button("Add model", type="primary"):
        with explained():
            data = None if address.data in bundled.DATA else address.data  # those were for another model
            address.go(model=_save(form).source, data=data, add=None)


def _form() -> _ModelForm:
    hint = "Choose one, or type any timm:NAME, torchvision:NAME, hf:NAME, model.py:callable or the path of model.onnx."
    architecture = st.selectbox(
        "Architecture", ARCHITECTURES, index=None, placeholder=hint, help=hint, accept_new_options=True
    )
    left, right = st.columns(2)
    with left:
        model_files = st.file_uploader("Checkpoint", accept_multiple_files=True, help=_FILES_HINT, key="add-weights")
        path = st.text_input("Or its path", placeholder="With none, pretrained weights are downloaded")
        st.caption("An ONNX, .pt2 or TorchScript file is a whole model, and needs no architecture.")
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
    return _ModelForm(
        architecture=sources.typed_path(architecture or ""),
        model_files=model_files,
        path=sources.typed_path(path),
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


def _save(form: _ModelForm) -> library.Entry:
    if (form.model_files and form.path) or (form.classes.upload and form.classes.text):
        raise SettingsError("A file is uploaded, and the box below it is filled in too. Clear one of them.")
    typed = {
        "classes": form.classes.text or None,
        "size": form.size,
        "normalise": form.normalise,
        **form.others,
    }
    validated = ModelOptions.build(typed).plain()
    values = {field: validated[field] for field in OF_MODEL if field in validated}
    with st.spinner("Loading the model…"), library.draft("model", form.name or _default_name(form)) as entry:
        entry.values.update(anchor_paths(values, Path.cwd()) | _model_and_weights(form, entry))
        if form.classes.upload:
            entry.values["classes"] = entry.upload(form.classes.upload.name, form.classes.upload.getvalue())
        from fuzzlens.models.sources import load_entry

        load_entry(entry, {})
    return entry


def _model_and_weights(form: _ModelForm, entry: library.Entry) -> dict[str, str]:
    """The entry's `model`, and its `weights` if it has a checkpoint. Uploads are kept in the entry."""
    files = [entry.upload(upload.name, upload.getvalue()) for upload in form.model_files]
    if not files and form.path:
        files = [str(Path(anchor_paths({"weights": form.path}, Path.cwd())["weights"]).absolute())]
    graphs = [file for file in files if graph_format(str(entry.folder / file))]
    if len(graphs) == 1:
        if form.architecture:
            raise SettingsError(f"{Path(graphs[0]).name} is a whole model, and needs no architecture. Clear that box.")
        return {"model": graphs[0]}
    if len(files) > 1:
        raise SettingsError("Several files are given. Keep one checkpoint, or one ONNX file with its weights' files.")
    if not form.architecture or form.architecture.startswith(library.PREFIX):
        raise SettingsError("No architecture is given. A checkpoint holds only weights, so choose what they are for.")
    values = anchor_paths({"model": form.architecture}, Path.cwd())
    if files:
        checkpoint_format(str(entry.folder / files[0]))  # refuses a foreign file at once, before torch is imported
        values["weights"] = files[0]
    return values


def _default_name(form: _ModelForm) -> str:
    """The checkpoint's name, or else the architecture's."""
    names = [upload.name for upload in form.model_files if not upload.name.endswith(".json")]
    checkpoint = min(names, key=len, default=form.path)
    name = Path(library.title(checkpoint)).stem or library.title(form.architecture)
    return name[:MAX_NAME]
