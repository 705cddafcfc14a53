import csv
import io
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fuzzlens.data import load_data
from fuzzlens.data.cells import read_rows
from fuzzlens.data.decoding import Framing
from fuzzlens.data.folders import reframe
from fuzzlens.data.labels import Classes, assign
from fuzzlens.data.sources import options_for_relative
from fuzzlens.errors import DataError
from fuzzlens.settings.data_options import ReadOptions
from tests.data.helpers import RAMP, labels_of
from tests.helpers import write_files

TABLES = {
    "plain": b"file,label\n1.png,cat\n2.png,ch\xc3\xa2t\n3.png,7\n",
    "no header": b"1.png,cat\n2.png,ch\xc3\xa2t\n3.png,7",
    "Excel in France": b"Mes photos;;\r\n;;\r\nNote;Label;Fichier\r\nx;cat;1.png\r\n;ch\xe2t;2.PNG\r\n;7,0;3.png\r\n",
    "UTF-16 with tabs": "file\tclass\nimages\\1.png\tcat\nC:\\d\\images\\2.png\tchât\n3.png\t7\n".encode("utf-16"),
    "pandas' index": b',filename,label\n0,1.png, cat\n1,"2.png",ch\xc3\xa2t\n2,3.png,7.0\n',
    "Kaggle's ids": b"\xef\xbb\xbfid,breed\n1,cat\n2,ch\xc3\xa2t\n3,7\n",
    "R's quotes, with paths last": '"label";"path"\n"cat";images/1.png\n"chât";images/2.png\n"7";images/3.png'.encode(),
    "aligned with spaces": "1.png  cat\n2.png  chât\n3.png  7\n".encode(),
    "notes over two lines": '1.png,cat\n2.png,chât\n3.png,7\n4.png,"a\nb",c,d'.encode(),
    "a quote left open": 'file,label,note\n1.png,cat\n2.png,chât\n3.png,7,"so'.encode(),
    "row numbers": "no,image_id,label\n1,3,7\n2,1,cat\n3,2,chât".encode(),
    "unknown titles": "Bild;Art\n1.png;cat\n2.png;chât\n3.png;7".encode(),
    "details above the header": "Rows,3\nBy,me\nid,label,age\n1,cat,4\n2,chât,5\n3,7E+00,6".encode(),
    "a comment for a header": "# file label\n1.png cat\n2.png chât\n3.png 7".encode(),
    "R's names for some rows": '"id" "label"\n"3" 1 "cat"\n"1" 2 "chât"\n"9" 3 "7"'.encode(),
    "a column for each class, first": "7,cat,chât,file\n0,1.0,0,1.png\n0,0,TRUE,2.png\n1E+00,0,,3.png".encode(),
    "a missing first image": "id,label,fold\n9,owl,a\n1,cat,a\n2,chât,b\n3,7,b".encode(),
}


@pytest.mark.parametrize("table", TABLES)
def test_a_labels_table_is_read_however_it_was_saved(tmp_path, table):
    folder = write_files(tmp_path / "d", {"t.csv": TABLES[table], **{f"images/{n}.png": RAMP for n in (1, 2, 3)}})
    assert labels_of(load_data(folder)) == ["cat", "chât", "7"]
    assert labels_of(load_data(f"{folder}/t.csv")) == ["cat", "chât", "7"]


def load(tmp_path, files, images=("a.png", "b.png"), **options):
    return load_data(write_files(tmp_path / "d", {**files, **dict.fromkeys(images, RAMP)}), ReadOptions(**options))


@pytest.mark.parametrize(
    ("table", "words", "field"),
    [
        (b"file,age,kind\na.png,3,cat", "which column of labels.csv holds the labels", "label_column"),
        (b"file,cat,dog\na.png,1,0\nb.png,n/a,1", "a single 1 among 0s", "label_column"),
        (b"left,right,label\na.png,b.png,1", "which column of labels.csv holds the files", "file_column"),
        (b"file,label\na.png,", "no labels for them", "label_column"),
        (b"file,label\nz.png,cat", "none of the 2 images", "labels_table"),
    ],
)
def test_an_ambiguous_table_is_refused_with_the_setting_to_give(tmp_path, table, words, field):
    with pytest.raises(DataError, match=words) as refusal:
        load(tmp_path, {"labels.csv": table})
    assert refusal.value.message.fields[0] == field


def test_an_image_with_two_labels_is_refused(tmp_path):
    with pytest.raises(DataError, match="both 'cat' and 'dog'"):
        load(tmp_path, {"labels.csv": b"a.png,cat\na.png,dog"})


@pytest.mark.parametrize(
    ("files", "field", "labels"),
    [
        ({"t.csv": b"file,label,category\na.png,1,x\nb.png,2,x"}, "label_column", ["1", "2"]),
        ({"t.csv": b"file,level\na.png,1\nb.png,2"}, "label_column", ["1", "2"]),
        ({"t.csv": b"a.png,1\nb.png,2", "labels.txt": b"a.png 2\nb.png 1"}, "labels_table", ["1", "2"]),
        ({"t.csv": b"a.png,1\nb.png,2", "u.csv": b"file,age,kind\na.png,3,cat"}, "label_column", ["1", "2"]),
        ({"pets.txt": b"a.png 1\nb.png 2"}, "labels_table", None),
        ({"train.csv": b"file,label\nz.png,1"}, "labels_table", None),
    ],
)
def test_whatever_may_have_other_labels_gets_a_warning_with_its_setting(tmp_path, files, field, labels):
    data = load(tmp_path, files)
    (note,) = data.notes
    assert note.fields[0] == field
    assert (None if data.labels is None else labels_of(data)) == labels


def test_an_arrays_table_warns_of_a_second_column_of_labels(tmp_path):
    np.save(tmp_path / "x.npy", np.stack([RAMP, RAMP]))
    (tmp_path / "t.csv").write_text("label,category\n1,x\n2,x\n")
    data = load_data(str(tmp_path / "x.npy"), ReadOptions(labels_table="t.csv"))
    assert labels_of(data) == ["1", "2"]
    assert data.notes[0].fields == ["label_column"]


def test_file_names_and_labels_may_have_spaces_in_a_text_file(tmp_path):
    data = load(tmp_path, {"labels.txt": b"my cat.png big cat\nmy dog dog"}, ["my cat.png", "my dog.png"])
    assert labels_of(data) == ["big cat", "dog"]


def test_commas_in_a_text_files_labels_are_no_delimiter(tmp_path):
    data = load(tmp_path, {"labels.txt": b"a.png tench, Tinca tinca\nb.png hen, fowl"})
    assert labels_of(data) == ["tench, Tinca tinca", "hen, fowl"]


def test_a_splits_list_needs_none_of_the_chosen_columns(tmp_path):
    files = {"t.csv": b"left,right,label\na.png,b.png,1\nb.png,a.png,2", "test.txt": b"a.png\n"}
    assert labels_of(load(tmp_path, files, split="test", file_column="right")) == ["2"]


def test_another_split_does_not_inherit_a_table_in_this_splits_folder():
    options = ReadOptions(labels_table="test/_classes.csv", label_column="kind")
    assert options_for_relative("d:train", "d:test", options) == ReadOptions(label_column="kind")


def test_a_table_and_its_folder_may_disagree(tmp_path):
    data = load_data(write_files(tmp_path / "d", {"x.csv": b"f,y\na.png,1\nz.png,2", "a.png": RAMP, "b.png": RAMP}))
    assert data.skipped == ("b.png: it has no label", "z.png: in the table, but not found")


def test_labels_that_look_like_file_numbers_stay_labels(tmp_path):
    assert labels_of(load(tmp_path, {"t.csv": b"label,id\n2,1\n1,2"}, ["1.png", "2.png"])) == ["2", "1"]


def test_labels_that_pandas_would_call_missing_stay_text(tmp_path):
    assert labels_of(load(tmp_path, {"t.csv": b"file,label\na.png,None\nb.png,NA"})) == ["None", "NA"]


def test_a_plain_list_of_files_gives_no_labels(tmp_path):
    assert load(tmp_path, {"t.csv": b"My photos\na.png\nb.png"}).labels is None


PAIRS = b"My pairs\nLeft,Right,Kind,label\nz,z,owl,0\na,b,cat,1\nb,a,dog,2"


def test_the_caller_can_choose_the_columns(tmp_path):
    data = load(tmp_path, {"t.csv": PAIRS}, file_column="right", label_column="KIND")
    assert labels_of(data) == ["dog", "cat"]
    assert data.skipped == ("z: in the table, but not found",)


@pytest.mark.parametrize(
    ("columns", "words"),
    [
        ({"file_column": "path"}, "no column called 'path'"),
        ({"file_column": "kind"}, "'kind' of t.csv names none of the images"),
        ({"file_column": "left", "label_column": "breed"}, "no column called 'breed'.*Left, Right, Kind, label"),
    ],
)
def test_a_chosen_column_that_does_not_fit_is_refused(tmp_path, columns, words):
    with pytest.raises(DataError, match=words):
        load(tmp_path, {"t.csv": PAIRS}, **columns)


CELLS = st.text('ab1é,;\t" \n', max_size=5)


@given(rows=st.lists(st.lists(CELLS, min_size=1, max_size=4), max_size=5), delimiter=st.sampled_from(",;\t"))
def test_rows_come_back_as_the_standard_library_wrote_them(rows, delimiter):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator="\n").writerows(rows)
    expected = [[cell.strip() for cell in row] for row in rows if "".join(row).strip()]
    found = read_rows(text.getvalue(), delimiter)
    assert len(found) == len(expected)
    for found_row, row in zip(found, expected, strict=True):
        assert found_row[: len(row)] == row
        assert not any(found_row[len(row) :])


def test_one_freak_row_does_not_pad_all_the_others(monkeypatch):
    monkeypatch.setattr("fuzzlens.data.cells._PADDING_CELLS", 100)
    rows = read_rows("a" + "," * 1000 + "\n" + "b,c\n" * 100, ",")
    assert len(rows) == 100
    assert len(rows[0]) < 20


@pytest.mark.parametrize("name", ["labels.csv", "project-1.csv"])
@pytest.mark.parametrize("own", ["/data/upload/1/8f3a-b.png", "photo b"])
def test_a_table_with_other_names_is_refused_with_one_name_of_each(tmp_path, name, own):
    with pytest.raises(DataError, match=f"names such as '{own}', and the files have names such as '[ab].png'"):
        load(tmp_path, {name: f"image,label\n{own},cat".encode()})


CHOICE = [{"result": [{"value": {"choices": ["cat"]}}]}]
NESTED = {
    "COCO": {"images": [{"id": 1, "file_name": "a.png"}], "annotations": [{"image_id": 1, "category_id": 3}]},
    "Label Studio": [{"id": 7, "annotations": CHOICE, "data": {"image": "/upload/a.png"}}],
    "with its file": [{"id": 7, "annotations": CHOICE, "file_upload": "a.png", "project": "pets"}],
    "an object for each file": {"a.png": {"name": "cat"}, "b.png": {"name": "dog"}},
    "marks": [{"file": "a.png", "label": [0, 1]}],
}


@pytest.mark.parametrize("content", NESTED.values(), ids=NESTED)
def test_nested_labels_are_refused_with_what_to_export(tmp_path, content):
    with pytest.raises(DataError, match=r"are nested.*Export a CSV table"):
        load(tmp_path, {"annotations.json": json.dumps(content).encode()})
    assert len(load_data(str(tmp_path), ReadOptions(labels_table="none"))) == 2


def test_a_list_of_one_label_is_that_label_and_folders_need_no_table_that_does_not_fit(tmp_path):
    data = load(tmp_path / "lists", {"labels.csv": b"file,label\na.png,['cat']\nb.png,\"['cat', 'dog']\""})
    assert labels_of(data) == ["cat"]
    assert data.skipped == ("b.png: it has several labels (cat, dog)",)
    others = {"annotations.json": json.dumps(NESTED["COCO"]).encode(), "t.csv": b"file,label\nz.png,1"}
    assert labels_of(load(tmp_path / "folders", others, ["cat/a.png", "dog/b.png"])) == ["cat", "dog"]


def test_each_image_keeps_its_file_its_size_and_its_other_columns(tmp_path):
    table = b"camera,file,label\nnew,d.png,1\nold,a.png,0\nlost,b.png,0\n,c.png,junk"
    files = {"labels.csv": table, "a.png": RAMP, "b.png": b"damaged", "c.png": RAMP, "d.png": RAMP[:3]}
    data = load_data(write_files(tmp_path / "set", files))
    data = assign(reframe(data, Framing((4, 4, 1))), Classes(2, ()), {"junk": "skip"}, "toy").subset(np.array([1, 0]))
    assert data.files.tolist() == ["d.png", "a.png"]
    assert data.file_sizes.tolist() == [[3, 8], [6, 8]]
    assert {title: cells.tolist() for title, cells in data.columns.items()} == {"camera": ["new", "old"]}
