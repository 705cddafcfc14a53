import numpy as np
import pytest

import fuzzlens
from fuzzlens.data import ImageSet
from fuzzlens.data.class_names import read_class_names
from fuzzlens.data.labels import Classes, assign, imagenet_names
from fuzzlens.errors import DataError
from tests.helpers import digit_folders, noise_images, write_files


def classes_of(words, count, names=(), **mapping):
    data = ImageSet.from_arrays("d", noise_images(len(words)), words)
    return assign(data, Classes(count, names, data.names), mapping, "m").labels.tolist()


@pytest.mark.parametrize("numbers", [range(12), [3, 7], [100, 2, 10]])
def test_numbered_folders_are_those_numbers(numbers):
    assert classes_of(list(map(str, numbers)), 101) == list(numbers)


def test_names_match_whatever_their_case_and_separators():
    assert classes_of(["Sea_Lion", "ant", "02-Zebra", "1"], 3, ["zebra", "sea lion", "ANT"]) == [1, 2, 0, 1]


def test_a_model_trained_on_folders_sorted_as_text_keeps_its_own_order():
    assert classes_of(["2", "10"], 3, ["1", "10", "2"]) == [2, 1]


def test_wordnet_ids_and_synonyms_find_imagenets_classes():
    from torchvision.models import ResNet18_Weights

    for names in ((), imagenet_names(), ResNet18_Weights.DEFAULT.meta["categories"]):
        assert classes_of(["n01518878", "n02012849_crane", "n03126707", "tench"], 1000, names) == [9, 134, 517, 0]
    assert classes_of(["Struthio camelus", "n01440764"], 1000, imagenet_names()) == [9, 0]
    assert classes_of(["n01518878", "n01440764"], 2, ["ostrich", "tench"]) == [0, 1]


@pytest.mark.parametrize(
    ("words", "names", "message"),
    [(["cat", "dog"], (), "no names"), (["cat", "dgo"], ("cat", "dog"), "'dgo' cannot"), (["0", "2"], (), "label 2")],
)
def test_sort_position_never_decides(words, names, message):
    with pytest.raises(DataError, match=message):
        classes_of(words, 2, names)


def test_a_mapping_overrides_merges_and_leaves_out():
    assert classes_of(["a", "b", "junk", "x"], 2, ["a", "b"], a="b", x="0", junk="skip") == [1, 1, 0]
    with pytest.raises(DataError, match="Cannot map 'a' to 'owl'"):
        classes_of(["a", "b"], 2, ["a", "b"], a="owl")


def test_a_misspelt_mapping_is_refused_and_one_plain_folder_is_unlabelled(tmp_path, mnist):
    folder = digit_folders(tmp_path / "d", mnist, 5, lambda label: "holiday")
    assert fuzzlens.measure("lenet5", folder, criteria="nc").accuracy is None
    assert fuzzlens.measure("lenet5", folder, criteria="nc", mapping={"holiday": 7}).accuracy == 0.2
    with pytest.raises(DataError, match="Did you mean 'holiday'"):
        fuzzlens.measure("lenet5", folder, mapping="holyday=7")


@pytest.mark.parametrize(
    "content",
    [
        "cat\nchât, big\nsea lion\n".encode(),
        'class\r\ncat\r\n"chât, big"\r\n\r\nsea lion'.encode("cp1252"),
        "1 chât, big\n0 cat\n2 sea lion".encode("utf-16"),
        "id;name\n0;cat\n1;chât, big\n2;sea lion".encode("utf-8-sig"),
        'My classes,,\nid,name,checked\n1.0,"chât, big",yes\n0.0,cat,no\n2.0,sea lion,'.encode(),
        'name,index\ncat,0\n"chât, big",1\nsea lion,2'.encode(),
        'cat,"chât, big",sea lion'.encode(),
        '["cat", "chât, big", "sea lion"]'.encode(),
        '{"sea lion": 2, "cat": 0, "chât, big": 1}'.encode(),
        '{"id2label": {"2": "sea lion", "0": "cat", "1": "chât, big"}, "x": 1}'.encode(),
    ],
)
def test_class_names_are_read_however_they_were_saved(tmp_path, content):
    assert read_class_names(f"{write_files(tmp_path, {'c.txt': content})}/c.txt") == ("cat", "chât, big", "sea lion")


@pytest.mark.parametrize("content", [b"", b"1,cat\n2,dog", b"0 cat\n0 dog", b"{", b"id,name\n0,\n1,", b"\x89PNG\0\0"])
def test_doubtful_class_names_are_refused(tmp_path, content):
    with pytest.raises(DataError, match="one name on each line"):
        read_class_names(f"{write_files(tmp_path, {'c.txt': content})}/c.txt")


def test_names_reach_the_run_and_stay_text_in_its_table(tmp_path, mnist):
    names = [f"=<b>{digit}" for digit in range(10)]
    run = fuzzlens.fuzz("lenet5", mnist.images[:60], mnist.labels[:60], classes=names, inputs=1000, device="cpu")
    assert np.array_equal(run.findings.label_name, np.array(names)[run.findings.label])
    run.export(tmp_path / "f.csv")
    assert f",'{run.findings.label_name[0]}," in (tmp_path / "f.csv").read_text()
