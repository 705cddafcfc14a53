import io
import struct
import tracemalloc
import zipfile

import numpy as np
import pytest
from cachetools import LRUCache
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageOps

import fuzzlens
from fuzzlens import library
from fuzzlens.data import decoding, folders, load_data, trees
from fuzzlens.data.decoding import Framing
from fuzzlens.errors import DataError
from tests.data.helpers import RAMP, labels_of
from tests.helpers import digit_folders, encoded, noise_images, write_files

GREY = Image.fromarray(RAMP)


def turned(kind):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    return encoded(GREY.transpose(Image.Transpose.ROTATE_90), kind, exif=exif, quality=100, lossless=True)


@pytest.mark.parametrize(
    "content",
    [
        *(encoded(GREY.convert(mode)) for mode in ("L", "RGB", "RGBA", "P", "LA")),
        *(encoded(GREY, kind, quality=100, lossless=True) for kind in ("JPEG", "BMP", "GIF", "WEBP", "PPM")),
        *(encoded(RAMP.astype(np.uint16) * 257, kind) for kind in ("PNG", "TIFF", "PPM")),
        encoded(RAMP / np.float32(255), "TIFF"),
        encoded(GREY.convert("CMYK"), "JPEG", quality=100),
        encoded(GREY, "JPEG", quality=100) + b"a phone's trailer",
        *map(turned, ("JPEG", "PNG", "WEBP")),
    ],
    ids=lambda content: str(len(content)),
)
def test_one_picture_reads_the_same_however_it_was_saved(tmp_path, content):
    data = load_data(write_files(tmp_path / "d", {"IMAGE.JPG": content}))
    assert data.shape[:2] == RAMP.shape
    assert np.abs(data.images[0] - RAMP[..., None].astype(int)).max() <= 2


def test_what_is_transparent_shows_white(tmp_path):
    half = np.array([[[0, 0, 0, 0], [0, 0, 0, 128], [9, 9, 9, 255]]] * 2, np.uint8)
    assert load_data(write_files(tmp_path / "d", {"a.png": half})).images[0][0, :, 0].tolist() == [255, 127, 9]


SIDES = st.integers(1, 90)


@given(width=SIDES, height=SIDES, across=SIDES, down=SIDES, crop=st.floats(0.5, 1))
def test_any_image_fills_any_frame(width, height, across, down, crop):
    framed = Framing((down, across, 3), crop).apply(Image.new("L", (width, height), 77))
    assert framed.shape == (down, across, 3)
    assert np.unique(framed).tolist() == [77]


MESSY = {
    "pets/cat/a.png": RAMP,
    "pets/cat/deeper/B.JPEG": encoded(GREY.convert("RGB").resize((30, 20)), "JPEG"),
    "pets/chât/c.png": RAMP,
    "pets/cat/cut.jpg": encoded(noise_images(1, (40, 40, 3))[0], "JPEG")[:900],
    "pets/cat/cut.png": encoded(noise_images(1, (40, 40, 3))[0])[:900],
    "pets/cat/empty.png": b"",
    "pets/loose.png": RAMP,
    **dict.fromkeys(("pets/.DS_Store", "pets/cat/Thumbs.db", "__MACOSX/pets/._a.png", "pets/README.txt"), b"x"),
    "pets/.ipynb_checkpoints/a.png": RAMP,
}


def zipped(path, files):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, encoded(content) if isinstance(content, np.ndarray) else content)
    return str(path)


def test_a_messy_folder_and_its_zip_give_the_same_images_and_list_the_rest(tmp_path):
    folder = load_data(write_files(tmp_path / "d", MESSY))
    assert labels_of(folder) == ["cat", "cat", "chât"]
    assert folder.shape == (6, 8, 3)
    assert folder.skipped == (
        "pets/cat/cut.jpg: damaged or cut short",
        "pets/cat/cut.png: damaged or cut short",
        "pets/cat/empty.png: empty",
        "pets/loose.png: it has no label",
    )
    archive = load_data(zipped(tmp_path / "d.ZIP", MESSY))
    assert archive.digest == folder.digest
    assert archive.skipped == folder.skipped


def test_neither_an_archive_nor_an_upload_writes_outside_its_folder(tmp_path, home):
    names = ["../../out.png", f"{tmp_path}/abs.png", "..\\..\\win.png", "C:\\x\\drive.png", "a/../../../b.png"]
    assert len(load_data(zipped(tmp_path / "d.zip", {"../../out.png": RAMP, "..\\..\\win.png": RAMP}))) == 2
    with library.draft("data", "../../x") as entry:
        for name in names:
            entry.upload(name, b"")
    written = list(tmp_path.rglob("*.png"))
    assert len(written) == 5
    assert all(path.is_relative_to(entry.folder) for path in written)
    assert entry.folder.parent == home / "library" / "data"


@pytest.mark.parametrize(
    ("module", "limit", "words"),
    [
        (trees, "MAX_FILES", "more than the limit"),
        (trees, "MAX_UNPACKED_BYTES", "over the limit of 8 GB"),
        (trees, "MAX_FILE_BYTES", "a.png: over the limit"),
        (decoding, "MAX_PIXELS", "a.png: over the limit"),
    ],
)
def test_each_limit_is_held(tmp_path, monkeypatch, module, limit, words):
    monkeypatch.setattr(module, limit, 1)
    with pytest.raises(DataError, match=words):
        load_data(zipped(tmp_path / "d.zip", {"a.png": RAMP, "b.png": RAMP}))


def test_splits_are_not_taken_for_classes(tmp_path):
    files = {"train/cat/a.png": RAMP, "train/dog/b.png": RAMP, "test/owl/c.png": RAMP, "test/pig/c.png": RAMP}
    for source in (write_files(tmp_path / "d", files), zipped(tmp_path / "d.zip", files)):
        with pytest.raises(DataError, match="split into test, train"):
            load_data(source)
        assert labels_of(load_data(f"{source}:test")) == ["owl", "pig"]


def test_exported_findings_are_data_that_the_model_still_misreads(tmp_path, mnist):
    run = fuzzlens.fuzz("lenet5", digit_folders(tmp_path / "d", mnist), inputs=1000, device="cpu")
    assert len(run.images) > 0
    run.export(tmp_path / "found.zip")
    assert np.array_equal(load_data(str(tmp_path / "found.zip")).images[:], run.images)
    assert fuzzlens.measure("lenet5", tmp_path / "found.zip", criteria="nc").accuracy == 0


def test_a_large_folder_is_never_held_whole(tmp_path, monkeypatch):
    small_cache = LRUCache(2**20, getsizeof=folders._decoded.getsizeof)  # so that this folder is a large one
    monkeypatch.setattr(folders, "_decoded", small_cache)
    picture = encoded(np.zeros((200, 200, 3), np.uint8))
    folder = write_files(tmp_path / "d", {f"{n}.png": picture for n in range(200)})
    load_data(folder + "/0.png").images[0]  # so that what a first read imports is not counted
    tracemalloc.start()
    images = load_data(folder).images
    assert sum(len(images[start : start + 4]) for start in range(0, 200, 4)) == 200
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < np.prod(images.shape) / 8


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize("orientation", range(10))
def test_every_orientation_is_turned_as_pillow_turns_it(kind, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    content = encoded(GREY, kind, exif=exif)
    expected = ImageOps.exif_transpose(Image.open(io.BytesIO(content)))
    assert np.array_equal(decoding.decode(content), expected)
    assert decoding.measure(content)[:2] == (expected.height, expected.width)


def test_an_odd_exif_tag_does_not_keep_an_image_from_being_turned(tmp_path):
    orientation = struct.pack("<HHII", ExifTags.Base.Orientation, 3, 1, 6)
    resolution_in_words = struct.pack("<HHI4s", ExifTags.Base.XResolution, 2, 4, b"abc")
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + orientation + resolution_in_words + bytes(4)
    content = encoded(GREY.transpose(Image.Transpose.ROTATE_90), "JPEG", exif=exif, quality=100)
    data = load_data(write_files(tmp_path / "set", {"a.jpg": content}))
    assert np.abs(data.images[:1][0, ..., 0].astype(int) - RAMP).max() <= 2


def test_one_image_as_the_data_has_the_limit_of_any_other(tmp_path):
    with (tmp_path / "a.png").open("wb") as file:
        file.write(encoded(GREY))
        file.truncate(trees.MAX_FILE_BYTES + 1)
    with pytest.raises(DataError, match="over the limit of 256 MB"):
        load_data(str(tmp_path / "a.png"))
