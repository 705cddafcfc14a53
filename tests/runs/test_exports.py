"""Where exports may go, and what a filtered report says."""

import csv
import html
import os
import re
import shutil
import signal
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fuzzlens
from fuzzlens import paths
from fuzzlens.campaign.selection import Selection
from fuzzlens.errors import SettingsError
from fuzzlens.runs import worker
from tests.helpers import digit_folders
from tests.runs.helpers import exit_code, forked, invoke, queued_campaign

FORMATS = ("html", "zip", "npz", "csv")


@pytest.fixture
def store(small, digits_file, tmp_path):
    """A finished campaign on `test.npz` in `tmp_path`."""
    data = shutil.copy(digits_file, tmp_path / "test.npz")
    store = queued_campaign(small, inputs=200, data=str(data), mutators=["rotate:angle=-60..60"])
    worker.work(store)
    return store


def test_an_export_replaces_no_input_of_any_run_by_any_name(store, small, mnist, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "link.npz").symlink_to("test.npz")
    digit_folders(tmp_path / "set" / "images", mnist, count=2)
    tables = [tmp_path / "set" / "labels.csv", tmp_path / "set" / "images" / "labels.csv"]
    for table in tables:
        table.write_text("file,label\n")
    queued_campaign(small, inputs=1, data=str(tmp_path / "set" / "images"))
    data = (tmp_path / "test.npz").read_bytes()

    for name in ("test.npz", "~/test.npz", "set/../test.npz", "link.npz", *tables):
        with pytest.raises(SettingsError, match=r"Cannot replace .* reads"):
            invoke("export", store.id, name)
    with pytest.raises(SettingsError, match="FuzzLens's own files"):
        invoke("export", store.id, store.folder / "findings.npz")
    assert (tmp_path / "test.npz").read_bytes() == data
    assert [table.read_text() for table in tables] == ["file,label\n"] * 2


def test_an_earlier_export_is_replaced_and_a_tilde_means_home(store, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    run = fuzzlens.open_run(store.id)
    for _ in range(2):
        for kind in FORMATS:
            run.export(f"~/out.{kind}")
    assert len(list(tmp_path.glob("out.*"))) == len(FORMATS)


def test_four_threads_export_four_right_files(store, tmp_path):
    run = fuzzlens.open_run(store.id)
    folder = tmp_path / "out"
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(run.export, [folder / f"out.{kind}" for kind in FORMATS]))
    count = len(run.findings)
    assert len(os.listdir(folder)) == 4  # noqa: PTH208
    assert len(np.load(folder / "out.npz")["images"]) == count
    assert len(zipfile.ZipFile(folder / "out.zip").namelist()) == count + 1
    assert len(list(csv.DictReader((folder / "out.csv").read_text().splitlines()))) == count
    assert "<!doctype html>" in (folder / "out.html").read_text(encoding="utf-8")


def write_until_sigterm(path, moment):
    def copy_and_terminate(source, target):
        os.kill(os.getpid(), signal.SIGTERM)
        target.write(source.read())

    paths.shutil.copyfileobj = copy_and_terminate
    with paths.atomic_write(path) as file:
        file.write(b"whole")
        if moment == "filling":
            os.kill(os.getpid(), signal.SIGTERM)


@pytest.mark.parametrize(("moment", "left"), [("filling", []), ("replacing", [b"whole"])])
def test_sigterm_leaves_the_whole_file_or_nothing(tmp_path, moment, left):
    folder = tmp_path / "out"
    with forked(write_until_sigterm, folder / "file", moment) as process:
        assert exit_code(process) == -signal.SIGTERM
    assert [path.read_bytes() for path in folder.iterdir()] == left


def report_of(run, selection):
    return html.unescape(run.formats(selection)[".html"].content().decode())


def test_a_filtered_report_names_its_filter_and_counts_only_that(store):
    run = fuzzlens.open_run(store.id)
    label = int(run.findings.query("verdict == 'confirmed'").label.mode()[0])
    run.review(run.findings.query("verdict == 'confirmed' and label == @label").id.iloc[0], real=False)
    selected = run.findings.query("label == @label")
    counted = selected.query("verdict == 'confirmed'")
    assert 1 < len(counted) < run.summary["confirmed"]

    report = report_of(run, Selection(labels=[label], mutators=["rotate"], order="newest"))
    assert f" in {len(counted)} confirmed findings, and {len(selected) - len(counted)} doubtful</h1>" in report
    assert f"Filtered to: true class {label}; made with rotate." in report
    assert f"The whole run has {run.summary['confirmed']} confirmed findings" in report
    assert f"<dd><b>{counted.seed_id.nunique()} of " in report
    weaknesses = counted.groupby(["needs", "prediction"])
    assert f": {len(weaknesses)} weaknesses in " in report
    assert set(re.findall(r"(\d) turns into (\d)", report)) == {
        (str(label), str(wrong)) for wrong in counted.prediction
    }
    assert "Filtered" not in report_of(run, Selection(order="newest"))


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_folders_whose_names_are_not_utf8_are_reported_and_exported(small, mnist, tmp_path):
    data = digit_folders(tmp_path / os.fsdecode(b"caf\xe9"), mnist, count=20)
    store = queued_campaign(small, inputs=100, data=data, mutators=["rotate:angle=-60..60"])
    worker.work(store)
    for kind in FORMATS:
        invoke("export", store.id, tmp_path / f"out.{kind}")
    assert "on caf?" in (tmp_path / "out.html").read_text(encoding="utf-8")
