"""Training images never get into a test unless all splits are asked for."""

import numpy as np
import pytest

import fuzzlens
from fuzzlens import library
from fuzzlens.data import load_data
from fuzzlens.data.sources import options_for_relative
from fuzzlens.data.splits import SplitNeededError
from fuzzlens.errors import DataError
from fuzzlens.settings.data_options import ReadOptions
from tests.data.test_layouts import advised_options, read, write
from tests.helpers import write_files
from tests.runs.helpers import migrated_settings

# In each layout, the first two images are for training and the others for testing. Cats and dogs alternate.
FLAT = ["a.png", "b.png", "c.png", "d.png"]
BY_CLASS = ["cat/a.png", "dog/b.png", "cat/c.png", "dog/d.png"]
BY_SPLIT = ["train/a.png", "train/b.png", "test/a.png", "test/b.png"]
LABELS = ["cat", "dog", "cat", "dog"]


def table(header, *columns):
    return "\n".join([header, *map(",".join, zip(*columns, strict=True))])


SPLIT_COLUMN = table("file,label,split", FLAT, LABELS, ["train", "train", "test", "test"])
LAYOUTS = {
    "a split column": (FLAT, {"labels_csv": SPLIT_COLUMN}),
    "a flag": (FLAT, {"labels_csv": table("file,label,is_train", FLAT, LABELS, "1100")}),
    "lists": (BY_CLASS, {"train_txt": "\n".join(BY_CLASS[:2]), "test_txt": "\n".join(BY_CLASS[2:])}),
    "tables over class folders": (
        BY_CLASS,
        {
            "train_csv": table("file,label", BY_CLASS[:2], LABELS[:2]),
            "test_csv": table("file,label", BY_CLASS[2:], LABELS[2:]),
        },
    ),
    "split folders under one table": (BY_SPLIT, {"labels_csv": table("path,label", BY_SPLIT, LABELS)}),
    "split folders under a table of any name": (BY_SPLIT, {"pets_csv": table("path,label", BY_SPLIT, LABELS)}),
    "split folders": (["x/train/cat/a.png", "x/train/dog/a.png", "x/test/cat/a.png", "x/test/dog/a.png"], {}),
}


def places(data):
    return sorted(data.images[:][:, 0, 0, 0].tolist())


@pytest.mark.parametrize(("images", "tables"), LAYOUTS.values(), ids=LAYOUTS)
def test_a_test_asks_for_its_split_and_other_data_takes_the_training_one(tmp_path, images, tables):
    folder = write(tmp_path / "set", images, **tables)
    with pytest.raises(SplitNeededError) as question:
        load_data(folder)
    advised = advised_options(question.value.message)
    assert read(folder, images, **advised) == dict(zip(images[2:], LABELS[2:], strict=True))
    assert places(load_data(folder, purpose="profile")) == places(load_data(folder, purpose="training")) == [0, 1]
    assert read(folder, images, split="all") == dict(zip(images, LABELS, strict=True))
    assert load_data(folder, ReadOptions(split="all")).notes == ()


def test_splits_that_are_both_held_out_are_read_together(tmp_path):
    data = load_data(write(tmp_path / "set", FLAT, labels_csv=SPLIT_COLUMN.replace("train", "valid")))
    assert (len(data), data.notes, data.split) == (4, (), "the splits test, valid")


def test_splits_that_are_only_numbered_may_hold_training_images(tmp_path):
    folder = write(tmp_path / "set", FLAT, labels_csv=table("file,label,split", FLAT, LABELS, "0011"))
    with pytest.raises(SplitNeededError):
        load_data(folder)
    assert places(load_data(folder, ReadOptions(split="1"))) == [2, 3]


def test_all_is_not_taken_for_a_class_of_that_name(tmp_path):
    images = ["all/a.png", "hem/a.png"]
    assert read(write(tmp_path / "set", images), images, split="all") == {"all/a.png": "all", "hem/a.png": "hem"}


def test_splits_with_a_table_each_are_not_read_together(tmp_path):
    tables = {f"{split}__labels_csv": table("file,label", FLAT[:2], LABELS[:2]) for split in ("train", "test")}
    with pytest.raises(DataError, match="a table for each split"):
        read(write(tmp_path / "set", BY_SPLIT, **tables), BY_SPLIT, split="all")


@pytest.mark.parametrize("layout", ["a split column", "lists", "split folders under one table"])
def test_a_run_of_an_earlier_format_still_reads_all_its_data_whole(tmp_path, layout):
    images, tables = LAYOUTS[layout]
    folder = write(tmp_path / "set", images, **tables)
    with library.draft("data", "Pets") as entry:
        entry.values["data"] = folder
    for source, other in ((folder, entry.source), (entry.source, folder)):
        stored = {"model": "net.py:build", "data": source, "profile_data": other, "loading_rules": 2}
        options = migrated_settings("campaign", stored).read_options
        data = load_data(source, options)
        assert len(data) == 4
        assert "All splits are read together" in data.notes[0]
        assert len(load_data(other, options_for_relative(other, source, options), purpose="profile")) == 4


def test_the_training_table_does_not_label_test_images_that_have_the_same_numbers(tmp_path):
    images = ["test/1.png", "test/2.png"]
    folder = write(tmp_path / "set", images, trainLabels_csv="id,label\n1,cat\n2,dog")
    with pytest.raises(DataError, match="named for another split") as refusal:
        load_data(folder)
    assert read(folder, images, **advised_options(refusal.value.message)) == {images[0]: "cat", images[1]: "dog"}
    assert load_data(folder, ReadOptions(labels_table="none")).names == ("test",)
    assert load_data(folder, ReadOptions(follows_old_rules=True)).names == ("cat", "dog")


def test_a_model_is_checked_on_the_split_that_is_chosen(tmp_path, mnist):
    rows = [f"{n}.png,{mnist.labels[n]},{'train' if n < 20 else 'test'}" for n in range(30)]
    files: dict[str, bytes | np.ndarray] = {f"{n}.png": mnist.images[n] for n in range(30)}
    folder = write_files(tmp_path / "set", {**files, "labels.csv": "\n".join(["file,label,split", *rows]).encode()})
    with pytest.raises(fuzzlens.FuzzLensError, match="is split into test, train"):
        fuzzlens.measure("lenet1", folder, criteria=["nc"])
    assert fuzzlens.measure("lenet1", folder, criteria=["nc"], split="test").images == 10
    assert fuzzlens.measure("lenet1", folder, criteria=["nc"], split="all").images == 30
