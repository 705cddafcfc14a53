"""Writing a suite, and reading one that is whole, edited or damaged."""

import json
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import fuzzlens
from fuzzlens.campaign import freezing
from fuzzlens.campaign.selection import Selection
from fuzzlens.errors import DataError, RunError, SettingsError
from fuzzlens.runs.catalogue import open_store
from fuzzlens.suites.file import read_suite, suite_from_bytes
from tests.helpers import FIXTURES, encoded
from tests.runs.helpers import invoke
from tests.suites.helpers import WORDS, rewritten, small_campaign


def all_pictures(suite):
    cases = suite.manifest.cases
    return np.stack([read(case) for case in cases for read in (suite.pictures.of_case, suite.pictures.of_seed)])


def test_any_zip_reader_finds_the_exact_pictures_their_seeds_and_the_labels_by_name(tmp_path, mnist, monkeypatch):
    run = small_campaign()
    run.review(1, real=False)
    printed = invoke("export", "latest", tmp_path / "one.suite").stdout
    assert "leaves out 1 doubtful finding" in printed
    with zipfile.ZipFile(tmp_path / "one.suite") as archive:
        cases = json.loads(archive.read("suite.json"))["cases"]
        assert [case["id"] for case in cases] == run.findings.id.tolist()[1:]
        for case in cases:
            finding = run.finding(case["id"])
            assert case["label"] == WORDS[finding.label]
            assert case["needs"] == list(finding.needs)
            assert np.array_equal(Image.open(archive.open(f"cases/{finding.id:06}.png")), finding.image[..., 0])
            assert np.array_equal(
                Image.open(archive.open(f"seeds/{case['seed']:06}.png")), mnist.images[case["seed"], ..., 0]
            )

    store = open_store(run.id)
    assert freezing.to_bytes(store, Selection(order="closest")) == (tmp_path / "one.suite").read_bytes()
    assert [case.id for case in freezing.freeze(store, Selection(verdicts=["doubtful"])).manifest.cases] == [1]
    with pytest.raises(RunError, match="would be empty"):
        invoke("export", run.id, tmp_path / "none.suite", "--verdict", "confirmed")
    monkeypatch.setattr(freezing, "MAX_CASES", 3)
    with pytest.raises(SettingsError, match="at most 3"):
        freezing.freeze(store)
    assert not (tmp_path / "none.suite").exists()


def test_a_suite_of_version_1_replays_as_it_did_when_it_was_written():
    replay = fuzzlens.replay(FIXTURES / "version-1.suite", "lenet1", classes=WORDS)
    assert replay.cases == replay.failing == 5
    assert replay.answers.answer.tolist() == replay.answers.mistaken_for.tolist()


def test_a_suite_that_was_zipped_again_with_palettes_and_a_byte_order_mark_reads_the_same(suite_file, tmp_path):
    with zipfile.ZipFile(suite_file) as archive:
        names = [name for name in archive.namelist() if name.endswith(".png")]
        files = {name: encoded(Image.open(archive.open(name)).convert("P"), optimize=True) for name in names}
        files["suite.json"] = archive.read("suite.json").decode().replace("\n", "\r\n").encode("utf-8-sig")
    again = read_suite(rewritten(suite_file, tmp_path / "again.suite", files=files | {"notes.txt": "mine"}))
    assert np.array_equal(all_pictures(again), all_pictures(read_suite(suite_file)))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"\x80\x04cos\nsystem\n", "is not a suite"),
        (b"PK\x03\x04 and no more", "cut short"),
        (b"PK\x05\x06" + bytes(18), "no suite.json"),
    ],
)
def test_a_file_that_is_no_suite_is_named_for_what_it_is(content, message, tmp_path):
    (tmp_path / "x.suite").write_bytes(content)
    with pytest.raises(DataError, match=message):
        read_suite(tmp_path / "x.suite")


@pytest.mark.parametrize(
    ("edit", "files", "message"),
    [
        (lambda manifest: manifest.update(version=2), None, "needs a newer FuzzLens"),
        (lambda manifest: manifest.update(format="other"), None, "another program's"),
        (lambda manifest: manifest.update(cases=[0] * 50_001), None, "at most 50,000"),
        (lambda manifest: manifest.update(image_shape=[9999, 28, 1]), None, "image_shape.0.*2048"),
        (lambda manifest: manifest["cases"][1].pop("label"), None, "cases.1.label: Field required"),
        (lambda manifest: manifest["cases"][0].update(label="ten"), None, "'ten', which is not among the classes"),
        (lambda manifest: manifest["cases"].append(manifest["cases"][0]), None, "listed twice"),
        (None, {"suite.json": "[" * 100_000}, "suite.json cannot be read"),
        (None, {"cases/000001.png": None}, "cases/000001.png is missing"),
        (None, {"cases/000001.png": b"text"}, "cases/000001.png cannot be read"),
        (None, {"cases/000001.png": bytes(2**21)}, "far too large"),
        (None, {"cases/000001.png": encoded(Image.new("L", (9, 28)))}, "is 28×9, and not 28×28"),
        (None, {"cases/000001.png": encoded(Image.new("I;16", (28, 28)))}, "not an opaque 8-bit picture"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_suite_that_is_damaged_newer_or_too_large_says_what_is_wrong(edit, files, message, suite_file, tmp_path):
    with pytest.raises(DataError, match=message):
        all_pictures(read_suite(rewritten(suite_file, tmp_path / "x.suite", edit, files)))


@given(st.floats(0, 1, exclude_max=True), st.integers(1, 255))
def test_a_changed_byte_gives_a_message_or_changes_nothing(place, flipped_bits):
    content = bytearray((FIXTURES / "version-1.suite").read_bytes())
    whole = suite_from_bytes("x", bytes(content))
    content[int(place * len(content))] ^= flipped_bits
    try:
        suite = suite_from_bytes("x", bytes(content))
        pictures = all_pictures(suite)
    except DataError:
        return
    assert suite.manifest == whole.manifest
    assert np.array_equal(pictures, all_pictures(whole))
