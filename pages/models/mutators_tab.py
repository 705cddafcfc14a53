"""The "Your mutators" tab: adding a function of one's own as a mutator, and seeing what each one does."""

from pathlib import Path

import streamlit as st
from streamlit.runtime.uploaded_file_manager import UploadedFile

from fuzzlens import library
from fuzzlens.errors import SettingsError
from fuzzlens.settings.files import anchor_paths
from fuzzlens.settings.plugins import mutator_functions
from pages.components import sources
from pages.components.messages import as_text, explained
from pages.components.pictures import Tile, sheet
from pages.models.address import MAX_NAME

_EXAMPLE = '''from PIL import Image, ImageEnhance


def faded(image: Image.Image, severity: float):
    """Ink that has faded in the sun."""
    return ImageEnhance.Color(image).enhance(1 - severity / 5)
'''
_COLUMNS = 8


def mutators_tab() -> None:
    left, right = st.columns([42, 58], gap="large")
    with left:
        _form()
    with right:
        entries = sources.own_entries("mutator")
        if not entries:
            st.markdown("A mutator is a function of a Pillow image, an array or a batch of tensors. For example:")
            st.code(_EXAMPLE, "python")
            st.caption("The severity, from 0 to 5, is optional. A torchvision transform will do too.")
            return
        titles = sources.known_data()
        start = list(titles).index("photos:sample")
        data = st.selectbox("Show them on", titles, start, titles.__getitem__)
        for entry in entries:
            _strip(entry, data)


def _form() -> None:
    st.markdown("Add what happens to images in your own field. Campaigns, scorecards and diffs then offer it.")
    upload = st.file_uploader("A Python file", type="py", help="It is run, so add only code that you trust.")
    path = sources.typed_path(st.text_input("Or its path", placeholder="path/to/mine.py", help="It is not copied."))
    function = st.text_input("Function", placeholder="The file's only one").strip()
    if st.button("Add mutator", type="primary"):
        with explained(), st.spinner("Trying it…"):
            _save(upload, path, function)
            st.rerun()


def _save(upload: UploadedFile | None, path: str, function: str) -> None:
    """Keep the mutator, if it works on colour or on grey images."""
    if upload and path:
        raise SettingsError("A file is uploaded, and a path is typed too. Clear one of them.")
    if not upload and not path.endswith(".py"):
        raise SettingsError("No Python file is given. Upload one, or type a path that ends with .py.")
    from fuzzlens.mutators.previews import require_working

    with library.draft("mutator", (function or Path(upload.name if upload else path).stem)[:MAX_NAME]) as entry:
        if upload:
            file = entry.upload(upload.name, upload.getvalue())
        else:
            file = anchor_paths({"mutator": path}, Path.cwd())["mutator"]
        function = function or _only_function(str(entry.folder / file))
        entry.values["mutator"] = f"{file}:{function}"
        require_working(entry.settings["mutator"])
    entry.rename(function[:MAX_NAME])


def _only_function(file: str) -> str:
    names = mutator_functions(file)
    if len(names) != 1:
        raise SettingsError(f"Type the name of the function. {Path(file).name} has {', '.join(names) or 'none'}.")
    return names[0]


def _strip(entry: library.Entry, data: str) -> None:
    from fuzzlens.mutators.previews import at_each_severity

    st.markdown(f"**{as_text(entry.name)}**")
    with explained():
        pictures = at_each_severity(entry.settings["mutator"], data)
        sheet([Tile(picture, caption) for caption, picture in pictures.items()], _COLUMNS)
