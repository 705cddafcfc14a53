"""The dialog that adds images to the library. A set that cannot be read is not kept."""

from pathlib import Path, PurePosixPath

import streamlit as st
from streamlit.runtime.uploaded_file_manager import UploadedFile

from fuzzlens import classroom as policy
from fuzzlens import library
from fuzzlens.errors import FuzzLensError, SettingsError
from fuzzlens.paths import in_classroom
from fuzzlens.settings.data_options import DataOptions, ReadOptions
from fuzzlens.settings.files import anchor_paths
from pages.components import classroom, source_options, sources
from pages.components.fields import Fields
from pages.components.messages import show_error
from pages.components.titles import LABELS
from pages.models.address import MAX_NAME, ModelsAddress

_FOLDER = "Upload a folder"
_FILES = "Upload files or a zip"
_PATH = "A path on this machine"


def add_images(address: ModelsAddress) -> None:
    ways = [_FOLDER, _FILES]
    accepted = (
        "A folder for each class, images with a CSV of labels, or images with no labels. Any mix of sizes and formats "
        "will do."
    )
    if not in_classroom():
        ways.append(_PATH)
        accepted += " So will npz, npy and idx files, and torchvision data sets."
    way = st.segmented_control("From", ways, default=_FOLDER, required=True, label_visibility="collapsed")
    st.caption(accepted)
    refusals = st.session_state.get("refused-uploads", [])
    uploads = []
    path = ""
    if way == _PATH:
        path = sources.typed_path(st.text_input("Path", placeholder=sources.DATA_EXAMPLE, help="It is not copied."))
    else:
        uploads = _uploader(way, f"upload-{way}-{len(refusals)}")
    name = st.text_input("Name", placeholder="The folder's name", max_chars=MAX_NAME)
    st.caption("Only if the images have several splits, or their table is ambiguous:")
    options = source_options.row(Fields("add-images", is_kept=False), DataOptions(), LABELS)
    if st.button("Add images", type="primary", key="save-data"):
        try:
            entry = _save(name.strip(), uploads, path, DataOptions.build(options).read_options)
        except FuzzLensError as error:
            if not uploads or error.message.fields:  # one of the fields can mend it
                show_error(error)
                return
            # Streamlit would add the next upload to these files. Under a new key the box is empty.
            st.session_state["refused-uploads"] = [*refusals, error]
            st.rerun()
        address.go(data=entry.source, add=None)
    elif refusals and not uploads and not path:
        show_error(refusals[-1])


def _uploader(way: str, key: str) -> list[UploadedFile]:
    return st.file_uploader(
        way,
        accept_multiple_files="directory" if way == _FOLDER else True,
        max_upload_size=policy.UPLOAD_MEGABYTES if in_classroom() else None,
        label_visibility="collapsed",
        key=key,
    )


def _save(name: str, uploads: list[UploadedFile], path: str, options: ReadOptions) -> library.Entry:
    if not uploads and not path:
        raise SettingsError("There are no images yet. Choose some, and wait until they have been uploaded.")
    if in_classroom():
        sizes = {upload.name: upload.size for upload in uploads}
        policy.admit_upload(sizes, earlier=len(sources.own_entries("data")))
    name = name or _default_name(uploads, path)[:MAX_NAME]
    with st.spinner("Reading the images…"), library.draft("data", name, classroom.current_visitor()) as entry:
        from fuzzlens.data.sources import load_entry, main_upload

        entry.values.update(options.given)
        if uploads:
            saved = [entry.upload(upload.name, upload.getvalue()) for upload in uploads]
            entry.values["data"] = main_upload(saved)
        else:
            entry.values.update(anchor_paths({"data": path, **options.given}, Path.cwd()))
        load_entry(entry)
    return entry


def _default_name(uploads: list[UploadedFile], path: str) -> str:
    """The name of the folder or of the one file that was given."""
    if not uploads:
        return library.title(path)
    top, *below = PurePosixPath(uploads[0].name).parts
    are_loose_files = not below and len(uploads) > 1
    return "My images" if are_loose_files else top
