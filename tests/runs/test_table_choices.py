"""The accounts here are worded as stored runs have them."""

import numpy as np
import pytest

from fuzzlens.data import load_data
from fuzzlens.errors import DataError
from fuzzlens.runs.table_choices import table_choices
from fuzzlens.settings.data_options import ReadOptions
from tests.helpers import write_files


def fact(topic, text, about=""):
    return {"topic": topic, "text": text, "doubtful": topic == "Data", "about": about}


def images(split=""):
    return fact("Images", f"2 images read from /d{split}.")


def labels(table, files="the column 'file'", about=""):
    return fact("Labels", f"The labels come from the column 'label' of {table}, and the files from {files}.", about)


def rival(table):
    return fact("Data", f"{table} is not used, and gives other labels. If they are the right ones, add a flag.")


TIED = fact("Data", "Several columns of t.csv could number the files, and column 1 is taken.")
CHOSEN_BY_THE_READER = {
    "two columns of files": (
        {"t.csv": b"l'une,autre,label\n1.png,2.png,cat\n2.png,1.png,dog", "1.png": None, "2.png": None},
        [images(), labels("t.csv", 'the column "l\'une"')],
        {"file_column": "l'une"},
    ),
    "a table inside the split and one outside": (
        {"test/t.csv": b"1.png,cat\n2.png,dog", "all.csv": b"1.png,x\n2.png,x", "test/1.png": None, "test/2.png": None},
        [images(" (the folder test)"), labels("test/t.csv", "column 1"), rival("all.csv")],
        {"labels_table": "test/t.csv"},
    ),
    "a split column in a file of any name": (
        {"pets.txt": b"file label split\n1.png cat test\n2.png dog test", "1.png": None, "2.png": None},
        [images(" (the rows of pets.txt whose split is test)"), labels("pets.txt")],
        {"labels_table": "pets.txt"},
    ),
}


@pytest.mark.parametrize(("files", "account", "choices"), CHOSEN_BY_THE_READER.values(), ids=CHOSEN_BY_THE_READER)
def test_the_choices_answer_what_the_reader_asks(tmp_path, files, account, choices):
    black = np.zeros((2, 2), np.uint8)
    folder = write_files(tmp_path / "d", {name: content or black for name, content in files.items()})
    split = "test" if "labels_table" in choices else None
    with pytest.raises(DataError) as question:
        load_data(folder, ReadOptions(split=split))
    assert question.value.message.fields[0] in choices

    assert table_choices({"data": folder, "split": split}, account) == choices
    data = load_data(folder, ReadOptions(split=split, **choices))
    assert [data.names[label] for label in data.labels] == ["cat", "dog"]


def test_a_tie_between_untitled_columns_is_settled_by_number():
    assert table_choices({}, [labels("t.csv", "column 1"), TIED]) == {"file_column": "1"}


def test_a_repair_gets_the_choices_of_its_training_data():
    test = labels("u.csv", "the column 'left'", about="Test data /e")
    training = labels("t.csv", "the column 'right'", about="Training data /d")
    assert table_choices({}, [test, training]) == {"file_column": "right"}


@pytest.mark.parametrize(
    ("settings", "account"),
    [
        ({}, []),
        ({}, [images(), fact("Labels", "The labels are the names of 2 folders (a, b)."), rival("t.csv")]),
        ({}, [fact("Labels", "The labels come from the column 'y' of t.csv, in the images' order.")]),
        ({}, [images(), labels("t.csv", "the column 'Image_ID'")]),
        ({}, [images(" (the folder val)"), labels("val/val_annotations.txt", "column 1")]),
        ({}, [images(" (the folder test)"), labels("test/labels.csv"), rival("all.csv")]),
        ({}, [images(" (the rows of test.csv)"), labels("test.csv"), rival("train.csv")]),
        ({}, [images(" (the rows of test.txt)"), labels("t.csv"), rival("u.csv")]),
        ({}, [labels("t.csv", "the column 'left'", about="Referee data")]),
        ({"file_column": "2"}, [labels("t.csv", "the column 'left'")]),
        ({"data": "/d/pets.txt:test"}, [images(" (the rows of pets.txt whose split is test)"), labels("pets.txt")]),
    ],
)
def test_nothing_is_added_where_nothing_is_needed_or_known(settings, account):
    assert table_choices(settings, account) == {}


def test_a_run_without_labels_goes_on_without_the_table_that_did_not_fit(tmp_path):
    folder = write_files(tmp_path / "d", {"t.csv": b"file,label\nz.png,1", "a.png": np.zeros((2, 2), np.uint8)})
    unused = fact("Data", "t.csv is not used. t.csv gives a label for none of the 1 images, such as a.png.")
    unlabelled = fact("Data", "The images have no labels, so the model's own answer for each stands in for its class.")
    with pytest.raises(DataError, match="names such as"):
        load_data(folder)
    assert load_data(folder, ReadOptions(**table_choices({}, [images(), unused, unlabelled]))).labels is None
    assert table_choices({}, [images(), unlabelled]) == {}
