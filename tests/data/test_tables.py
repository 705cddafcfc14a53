import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fuzzlens.data import load_data
from fuzzlens.data.cells import read_rows
from fuzzlens.data.tables import read_labels
from fuzzlens.errors import DataError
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
    "a missing first image": "id,label,fold\n9,owl,a\n1,cat,a\n2,chât,b\n3,7,b".encode(),
}


@pytest.mark.parametrize("table", TABLES)
def test_a_labels_table_is_read_however_it_was_saved(tmp_path, table):
    folder = write_files(tmp_path / "d", {"t.csv": TABLES[table], **{f"images/{n}.png": RAMP for n in (1, 2, 3)}})
    assert labels_of(load_data(folder)) == ["cat", "chât", "7"]
    assert labels_of(load_data(f"{folder}/t.csv")) == ["cat", "chât", "7"]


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


def test_labels_that_look_like_file_numbers_stay_labels():
    table = read_labels(b"label,id\n2,1\n1,2", "t.csv", ["1.png", "2.png"])
    assert table.labels == {"1.png": "2", "2.png": "1"}


def test_labels_that_pandas_would_call_missing_stay_text():
    table = read_labels(b"file,label\na.png,None\nb.png,NA", "t.csv", ["a.png", "b.png"])
    assert table.labels == {"a.png": "None", "b.png": "NA"}


def test_a_plain_list_of_files_is_no_table():
    assert read_labels(b"My photos\na.png\nb.png", "t.csv", ["a.png", "b.png"]) is None


PAIRS = b"My pairs\nLeft,Right,Kind,label\nz,z,owl,0\na,b,cat,1\nb,a,dog,2"


def test_the_caller_can_choose_the_columns():
    table = read_labels(PAIRS, "t.csv", ["a.png", "b.png"], file_column="right", label_column="KIND")
    assert table.labels == {"b.png": "cat", "a.png": "dog"}
    assert table.strays == ["z"]


@pytest.mark.parametrize(
    ("columns", "words"),
    [
        ({"file_column": "path"}, "no column called 'path'"),
        ({"file_column": "kind"}, "'kind' of t.csv names none of the images"),
        ({"file_column": "left", "label_column": "breed"}, "no column called 'breed'.*Left, Right, Kind, label"),
    ],
)
def test_a_chosen_column_that_does_not_fit_is_refused(columns, words):
    with pytest.raises(DataError, match=words):
        read_labels(PAIRS, "t.csv", ["a.png", "b.png"], **columns)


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
