"""Data sets laid out as they are published, each image with the label that its publisher meant."""

import json
import struct
import zipfile
import zlib

import numpy as np
import pytest
from PIL import Image

import fuzzlens
from fuzzlens.data import load_data
from fuzzlens.data.class_names import read_class_names
from fuzzlens.data.contents import list_contents
from fuzzlens.errors import DataError, SettingsError
from fuzzlens.messages import Fix
from fuzzlens.settings.data_options import DataOptions, ReadOptions
from tests.helpers import encoded, write_files


def write(folder, images, **tables):
    """Writes one image for each name, whose grey level is its place in `images`, and the tables' text."""
    files = {name: np.full((4, 4), level, np.uint8) for level, name in enumerate(images)}
    for name, text in tables.items():
        stem, _, extension = name.replace("__", "/").rpartition("_")
        files[f"{stem}.{extension}"] = text.encode()
    return write_files(folder, files)


def read(source, images, **options):
    """The label of each image that is read, by the name that it was written under."""
    data = load_data(str(source), DataOptions.build(options).read_options)
    names = [images[level] for level in data.images[:][:, 0, 0, 0]]
    labels = [None] * len(names) if data.labels is None else [data.names[number] for number in data.labels]
    return dict(zip(names, labels, strict=True))


def advised_options(message):
    """The first value that a message advises, by its field."""
    fix = next(part for part in message.parts if isinstance(part, Fix) and part.value)
    return {fix.field: fix.value}


ABC = ["a.png", "b.png", "c.png"]
NUMBERED = ["1.png", "2.png", "3.png"]
TABLES = {
    "row numbers from pandas": (NUMBERED, ",image_id,label\n0,3,cat\n1,1,dog\n2,2,fox\n", "dog fox cat"),
    "row numbers from R": (NUMBERED, '"id","label"\n"1",3,"cat"\n"2",1,"dog"\n"3",2,"fox"\n', "dog fox cat"),
    "the label first": (NUMBERED, "label,id\n2,1\n3,2\n1,3\n", "2 3 1"),
    "a first row with no image": (ABC, "id,label,fold\nz,cat,1\na,dog,2\nb,cat,3\nc,dog,1\n", "dog cat dog"),
    "a y coordinate": (ABC, "file,species,x,y\na.png,cat,3,1\nb.png,dog,2,0\nc.png,cat,1,1\n", "cat dog cat"),
    "a column for each class": (ABC, "image_id,cat,dog\na,1,0\nb,0,1\nc,0,1\n", "cat dog dog"),
    "Roboflow's spaces": (ABC, "filename, cat, dog\na.png, 0, 1\nb.png, 1, 0\nc.png, 0, 1\n", "dog cat dog"),
    "GTSRB's header": (ABC, "Filename;Width;Roi.X1;ClassId\na.png;4;1;7\nb.png;4;1;0\nc.png;4;2;7\n", "7 0 7"),
    "stripped zeros": (["001.png", "002.png", "010.png"], "id,label\n10,cat\n1,dog\n2,fox\n", "dog fox cat"),
    "another extension": (ABC, "file,label\na.jpg,cat\nb.jpg,dog\nc.jpg,cat\n", "cat dog cat"),
    "late rows": (ABC, "id,label\n" + "".join(f"q{n},x\n" for n in range(2100)) + "a,1\nb,2\nc,1\n", "1 2 1"),
}


@pytest.mark.parametrize(("images", "table", "labels"), TABLES.values(), ids=TABLES)
def test_a_table_gives_each_image_its_label(tmp_path, images, table, labels):
    folder = write(tmp_path / "set", images, train_csv=table)
    expected = dict(zip(images, labels.split(), strict=True))
    assert read(folder, images) == expected
    assert read(f"{folder}/train.csv", images) == expected


def test_labels_as_text_and_as_json_lines(tmp_path):
    expected = {"a.png": "3", "b.png": "5", "c.png": "3"}
    lines = "\n".join(json.dumps({"file_name": name, "label": int(label)}) for name, label in expected.items())
    assert read(write(tmp_path / "text", ABC, labels_txt="a.png 3\nb.png 5\nc.png 3\n"), ABC) == expected
    assert read(write(tmp_path / "hub", ABC, metadata_jsonl=lines), ABC) == expected


@pytest.mark.parametrize("line", ['{"file_name": "a.png", "label": 3,}', '# v2\n{"file_name": "a.png", "label": 3}'])
def test_broken_json_lines_give_a_warning_with_the_cause(tmp_path, line):
    data = load_data(write(tmp_path / "hub", ABC, metadata_jsonl=line))
    assert data.labels is None
    assert "metadata.jsonl is not a table in valid JSON" in " ".join(data.notes)


def test_an_unrelated_broken_json_file_does_not_stop_the_labels_being_read(tmp_path):
    folder = write(tmp_path / "set", ABC, labels_txt="a.png 3\nb.png 5\nc.png 3\n", config_json="{size: 3}")
    assert read(folder, ABC) == {"a.png": "3", "b.png": "5", "c.png": "3"}


def test_a_row_with_several_classes_is_listed_and_left_out(tmp_path):
    folder = write(tmp_path / "set", ABC, _classes_csv="filename,cat,dog\na.png,1,0\nb.png,1,1\nc.png,0,1\n")
    assert read(folder, ABC) == {"a.png": "cat", "c.png": "dog"}
    assert load_data(folder).skipped == ("b.png: it has several labels (cat, dog)",)


def test_kaggles_table_beside_its_split_is_read_and_its_sample_submission_is_not(tmp_path):
    images = ["train/a.png", "train/b.png", "test/c.png", "test/d.png"]
    tables = {"train_csv": "id,label\na,1\nb,2\n", "sample_submission_csv": "id,label\nc,0\nd,0\n"}
    folder = write(tmp_path / "set", images, **tables)
    assert read(f"{folder}:train", images) == {"train/a.png": "1", "train/b.png": "2"}
    assert read(f"{folder}:test", images) == {"test/c.png": None, "test/d.png": None}
    assert any("sample_submission.csv is not used" in fact.text for fact in load_data(f"{folder}:test").facts)


def test_a_table_of_class_names_is_not_taken_for_labels(tmp_path):
    images = ["0/1.png", "1/2.png", "2/0.png"]
    folder = write(tmp_path / "set", images, labels_csv="ClassId,Name\n0,stop\n1,yield\n2,slow\n")
    assert read(folder, images) == {"0/1.png": "0", "1/2.png": "1", "2/0.png": "2"}


def test_full_paths_tell_apart_two_splits_with_the_same_file_names(tmp_path):
    images = ["train/0.png", "train/1.png", "test/0.png", "test/1.png"]
    table = "path,label\ntrain/0.png,cat\ntrain/1.png,dog\ntest/0.png,dog\ntest/1.png,cat\n"
    folder = write(tmp_path / "set", images, labels_csv=table)
    assert read(f"{folder}:test", images) == {"test/0.png": "dog", "test/1.png": "cat"}
    assert read(f"{folder}/test", images, labels_table=f"{folder}/labels.csv")["test/0.png"] == "dog"


def test_a_split_column_chooses_the_rows(tmp_path):
    folder = write(tmp_path / "set", ABC, labels_csv="file,label,split\na.png,1,train\nb.png,2,test\nc.png,3,train\n")
    assert read(f"{folder}:test", ABC) == {"b.png": "2"}
    assert read(folder, ABC, split="train") == {"a.png": "1", "c.png": "3"}


@pytest.mark.parametrize(("wrapper", "train", "other"), [("", "train", "valid"), ("archive/", "Training", "Testing")])
@pytest.mark.parametrize("zipped", [False, True])
def test_the_advice_to_choose_a_split_works(tmp_path, wrapper, train, other, zipped):
    images = [f"{wrapper}{split}/{label}/a.png" for split in (train, other) for label in ("cat", "dog")]
    source = write(tmp_path / "set", images)
    if zipped:
        source = tmp_path / "set.zip"
        with zipfile.ZipFile(source, "w") as archive:
            for name in images:
                archive.write(tmp_path / "set" / name, name)
    with pytest.raises(DataError) as refusal:
        read(source, images)
    assert read(source, images, **advised_options(refusal.value.message)) == {images[2]: "cat", images[3]: "dog"}
    assert read(f"{source}:train", images) == {images[0]: "cat", images[1]: "dog"}
    assert list_contents(str(source)).splits == sorted([train, other])


def test_cubs_lists_give_its_splits(tmp_path):
    images = ["images/001.Gull/a.png", "images/001.Gull/b.png", "images/002.Tern/c.png", "images/002.Tern/d.png"]
    numbered = "".join(f"{number} {name.removeprefix('images/')}\n" for number, name in enumerate(images, start=1))
    folder = write(tmp_path / "cub", images, images_txt=numbered, train_test_split_txt="1 1\n2 0\n3 1\n4 0\n")
    assert read(f"{folder}:test", images) == {images[1]: "001.Gull", images[3]: "002.Tern"}


def test_tiny_imagenets_annotations_label_its_validation_split(tmp_path):
    images = ["train/n01443537/images/a.png", "train/n01629819/images/b.png", "val/images/v0.png", "val/images/v1.png"]
    table = "v0.png\tn01629819\t0\t3\t4\t6\nv1.png\tn01443537\t5\t2\t7\t9\n"
    folder = write(tmp_path / "tiny", images, val__val_annotations_txt=table)
    assert read(f"{folder}:val", images) == {images[2]: "n01629819", images[3]: "n01443537"}
    assert read(f"{folder}:train", images) == {images[0]: "n01443537", images[1]: "n01629819"}


AMBIGUOUS = {
    "which column": ({"train_csv": "file,breed,colour\na.png,pug,red\nb.png,lab,tan\nc.png,pug,tan\n"}, "pug lab pug"),
    "which table": (
        {"one_csv": "file,label\na.png,1\nb.png,2\nc.png,3\n", "two_csv": "id,label\na,4\nb,5\nc,6\n"},
        "1 2 3",
    ),
}


@pytest.mark.parametrize(("tables", "labels"), AMBIGUOUS.values(), ids=AMBIGUOUS)
def test_an_ambiguous_table_is_refused_with_advice_that_works(tmp_path, tables, labels):
    folder = write(tmp_path / "set", ABC, **tables)
    with pytest.raises(DataError) as refusal:
        read(folder, ABC)
    assert list(read(folder, ABC, **advised_options(refusal.value.message)).values()) == labels.split()


def test_a_table_beside_the_folder_is_named_with_advice_that_works(tmp_path):
    folder = write(tmp_path / "train", ABC)
    (tmp_path / "train.csv").write_text("id,label\na,1\nb,2\nc,3\n")
    (note,) = load_data(folder).notes
    assert read(folder, ABC, **advised_options(note)) == {"a.png": "1", "b.png": "2", "c.png": "3"}


def test_chosen_columns_outrank_titles_and_an_unknown_one_is_refused(tmp_path):
    folder = write(tmp_path / "set", ABC, labels_csv="file,twin,label,kind\na.png,b.png,1,x\nb.png,a.png,2,y\n")
    assert read(folder, ABC, file_column="twin", label_column="4") == {"a.png": "y", "b.png": "x"}
    assert list_contents(folder).tables == {"labels.csv": ["file", "twin", "label", "kind"]}
    with pytest.raises(DataError, match="no column called 'breed'"):
        read(folder, ABC, label_column="breed")


def test_labels_counted_from_one_get_one_flag_that_works(tmp_path, mnist):
    np.savez(tmp_path / "set.npz", images=mnist.images[:80], labels=mnist.labels[:80] + 1)
    fault = fuzzlens.check("lenet5", tmp_path / "set.npz", referee="none").fault
    assert "--map" not in fault.detail
    assert fuzzlens.check("lenet5", tmp_path / "set.npz", referee="none", **advised_options(fault.detail)).accuracy == 1


def test_one_file_of_labels_serves_every_array_in_its_folder(tmp_path):
    np.save(tmp_path / "fog.npy", np.zeros((3, 4, 4, 3), np.uint8))
    np.save(tmp_path / "labels.npy", np.array([2, 0, 1], np.uint8))
    assert load_data(str(tmp_path / "fog.npy")).labels.tolist() == [2, 0, 1]


def test_a_run_on_unlabelled_images_says_so(tmp_path, mnist):
    folder = write_files(tmp_path / "set", {f"{row}.png": mnist.images[row] for row in range(20)})
    run = fuzzlens.fuzz("lenet5", folder, referee="none", inputs=0, criteria=["nc"], guide="nc")
    assert any("no labels" in warning for warning in run.warnings)


CLASS_FILES = {
    "words that head columns": ("class\nstruct\nenum\n", ("class", "struct", "enum")),
    "numbers in the names": ("0 days\n1 day\n2 days\n", ("0 days", "1 day", "2 days")),
    "JSON objects": (
        '[{"id": 1, "name": "dog"}, {"id": 0, "name": "cat"}, {"id": 2, "name": "fox"}]',
        ("cat", "dog", "fox"),
    ),
    "a Python dict": ("{0: 'cat',\n 1: 'dog, hound',\n 2: 'fox'}", ("cat", "dog, hound", "fox")),
}


@pytest.mark.parametrize(("text", "names"), CLASS_FILES.values(), ids=CLASS_FILES)
def test_class_names_reach_the_model_as_they_were_written(tmp_path, text, names):
    from torch import nn

    (tmp_path / "names.txt").write_text(text)
    model = nn.Sequential(nn.Flatten(), nn.Linear(16, 3))
    health = fuzzlens.check(model, np.zeros((4, 4, 4), np.uint8), classes=tmp_path / "names.txt")
    assert tuple(health.class_names) == names
    assert read_class_names("class, struct, enum")[-1] == "enum"


@pytest.mark.parametrize(("dtype", "white", "kind"), [(np.float32, 1.001, "TIFF"), (np.uint16, 4095, "PNG")])
def test_deep_pixels_get_one_scale_for_the_whole_set_and_a_note(tmp_path, dtype, white, kind):
    shares = {"bright": 1, "dim": 0.04}
    files = {f"{name}.{kind}": Image.fromarray(np.full((4, 4), share * white, dtype)) for name, share in shares.items()}
    data = load_data(write_files(tmp_path / "set", {name: encoded(image, kind) for name, image in files.items()}))
    assert data.images[:][:, 0, 0, 0].tolist() == [255, 10]
    assert "scaled to 8 bits" in data.notes[0]


def test_bytes_that_are_only_0_and_1_are_refused_and_the_advice_works(mnist):
    marks, labels = (mnist.images[:20] > 127).astype(np.uint8), mnist.labels[:20]
    with pytest.raises(DataError, match=r"read as black.*floats"):
        fuzzlens.measure("lenet5", marks, labels, criteria=["nc"])
    assert fuzzlens.measure("lenet5", marks.astype(np.float32), labels, criteria=["nc"]).accuracy > 0.9


def deep_colour_png(white):
    """A PNG of two pixels with 16 bits a colour, which Pillow cannot write."""
    header = struct.pack(">IIBBBBB", 2, 1, 16, 2, 0, 0, 0)
    row = b"\0" + struct.pack(">6H", 0, 0, 0, white, white, white)
    chunks = [b"IHDR" + header, b"IDAT" + zlib.compress(row), b"IEND"]
    framed = [struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks]
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def test_twelve_bits_of_colour_are_refused_rather_than_read_as_black(tmp_path):
    assert load_data(write_files(tmp_path / "full", {"a.png": deep_colour_png(65_535)})).images[:].max() == 255
    folder = write_files(tmp_path / "dim", {"a.png": deep_colour_png(4095)})
    with pytest.raises(DataError, match=r"read as black.*8 bits"):
        load_data(folder)
    assert load_data(folder, ReadOptions(follows_old_rules=True)).images[:].max() == 15


def test_a_lab_file_is_read_for_a_grey_model(tmp_path, mnist):
    neutral = Image.new("L", (28, 28), 128)
    lightness = Image.fromarray(mnist.images[0, ..., 0])
    content = encoded(Image.merge("LAB", (lightness, neutral, neutral)), "TIFF")
    folder = write_files(tmp_path / "set", {f"{mnist.labels[0]}/a.tif": content})
    assert fuzzlens.check("lenet5", folder, referee="none").accuracy == 1


def test_a_label_that_is_mapped_twice_is_refused():
    with pytest.raises(SettingsError, match="twice"):
        DataOptions.build({"mapping": ["cats=0", "Cats=1"]})
