import tracemalloc
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import fuzzlens
from fuzzlens import library
from fuzzlens.data import decoding, load_data, trees
from fuzzlens.data.decoding import Framing
from fuzzlens.errors import DataError
from tests.helpers import digit_folders, encoded, noise_images, write_files

RAMP = np.arange(48, dtype=np.uint8).reshape(6, 8) * 5
GREY = Image.fromarray(RAMP)


def turned(kind):
    exif = Image.Exif()
    exif[0x0112] = 6
    return encoded(GREY.transpose(Image.Transpose.ROTATE_90), kind, exif=exif, quality=100, lossless=True)


def labels_of(data):
    return [data.names[number] for number in data.labels]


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


@given(*[st.integers(1, 90)] * 4, st.floats(0.5, 1))
def test_any_image_fills_any_frame(width, height, across, down, crop):
    framed = Framing((down, across, 3), crop).apply(Image.new("L", (width, height), 77))
    assert (framed.shape, np.unique(framed).tolist()) == ((down, across, 3), [77])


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
    folder, archive = load_data(write_files(tmp_path / "d", MESSY)), load_data(zipped(tmp_path / "d.ZIP", MESSY))
    assert (labels_of(folder), folder.shape, folder.digest) == (["cat", "cat", "chât"], (6, 8, 3), archive.digest)
    assert (
        folder.skipped
        == archive.skipped
        == (
            "pets/cat/cut.jpg: damaged or cut short",
            "pets/cat/cut.png: damaged or cut short",
            "pets/cat/empty.png: empty",
            "pets/loose.png: it has no label",
        )
    )


def test_neither_an_archive_nor_an_upload_writes_outside_its_folder(tmp_path, home):
    names = ["../../out.png", f"{tmp_path}/abs.png", "..\\..\\win.png", "C:\\x\\drive.png", "a/../../../b.png"]
    assert len(load_data(zipped(tmp_path / "d.zip", dict.fromkeys(names[:3:2], RAMP)))) == 2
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


TABLES = {
    "plain": b"file,label\n1.png,cat\n2.png,ch\xc3\xa2t\n3.png,7\n",
    "no header": b"1.png,cat\n2.png,ch\xc3\xa2t\n3.png,7",
    "Excel in France": b"Mes photos;;\r\n;;\r\nNote;Label;Fichier\r\nx;cat;1.png\r\n;ch\xe2t;2.PNG\r\n;7,0;3.png\r\n",
    "UTF-16 with tabs": "file\tclass\nimages\\1.png\tcat\nC:\\d\\images\\2.png\tchât\n3.png\t7\n".encode("utf-16"),
    "pandas' index": b',filename,label\n0,1.png, cat\n1,"2.png",ch\xc3\xa2t\n2,3.png,7.0\n',
    "Kaggle's ids": b"\xef\xbb\xbfid,breed\n1,cat\n2,ch\xc3\xa2t\n3,7\n",
}


@pytest.mark.parametrize("table", TABLES)
def test_a_labels_table_is_read_however_it_was_saved(tmp_path, table):
    folder = write_files(tmp_path / "d", {"t.csv": TABLES[table], **{f"images/{n}.png": RAMP for n in (1, 2, 3)}})
    assert labels_of(load_data(folder)) == labels_of(load_data(f"{folder}/t.csv")) == ["cat", "chât", "7"]


@pytest.mark.parametrize(
    ("table", "words"),
    [
        (b"file,age,kind\na.png,3,cat", "which column"),
        (b"file,label\na.png,", "no labels for them"),
        (b"a.png,cat\na.png,dog", "both 'cat' and 'dog'"),
        (b"file,label\nz.png,cat", "none of the 2 images"),
    ],
)
def test_an_ambiguous_table_is_refused(tmp_path, table, words):
    with pytest.raises(DataError, match=words):
        load_data(write_files(tmp_path / "d", {"labels.csv": table, "a.png": RAMP, "b.png": RAMP}))


def test_a_table_and_its_folder_may_disagree(tmp_path):
    data = load_data(write_files(tmp_path / "d", {"x.csv": b"f,y\na.png,1\nz.png,2", "a.png": RAMP, "b.png": RAMP}))
    assert data.skipped == ("b.png: it has no label", "z.png: in the table, but not found")


def test_exported_findings_are_data_that_the_model_still_misreads(tmp_path, mnist):
    run = fuzzlens.fuzz("lenet5", digit_folders(tmp_path / "d", mnist), inputs=2000, device="cpu")
    run.export(tmp_path / "found.zip")
    assert np.array_equal(load_data(str(tmp_path / "found.zip")).images[:], run.images)
    assert fuzzlens.measure("lenet5", tmp_path / "found.zip", criteria="nc").accuracy == 0


def test_a_large_folder_is_never_held_whole(tmp_path):
    picture = encoded(np.zeros((200, 200, 3), np.uint8))
    folder = write_files(tmp_path / "d", {f"{n}.png": picture for n in range(300)})
    load_data(folder)
    tracemalloc.start()
    images = load_data(folder).images
    assert sum(len(images[start : start + 8]) for start in range(0, 300, 8)) == 300
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < np.prod(images.shape) / 8
