"""Filtering and exporting a stored run's findings."""

import csv
import io
import zipfile

import numpy as np
import pytest
from PIL import Image

from fuzzlens import Run
from fuzzlens.campaign.selection import Selection
from fuzzlens.errors import SettingsError
from fuzzlens.runs import worker
from fuzzlens.runs.catalogue import open_store
from tests.helpers import fuzz, pixels
from tests.runs.helpers import queued_campaign


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """One campaign, which the tests only read."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FUZZLENS_HOME", str(tmp_path_factory.mktemp("findings")))
        # Steps far below a grey level make failures that rounding would undo, unless it comes first.
        mutators = ["pgd:step=0.4/255:steps=3", "translate", "rotate:angle=-60..60"]
        return open_store(fuzz(mutators=mutators, inputs=1500, batch_size=64).id)


@pytest.fixture(scope="module")
def exported(store, tmp_path_factory):
    """A folder that the export had to make, with the findings in every format."""
    folder = tmp_path_factory.mktemp("exports") / "new folder"
    for kind in ("html", "zip", "npz", "csv"):
        Run(store).export(folder / f"out.{kind.upper()}")
    return folder


def test_filters_orders_and_pages_agree_with_pandas(store):
    table = Run(store).findings
    findings = store.findings
    selection = Selection(labels=[1, 4, 7, 9], verdicts=["confirmed"], mutators=["rotate"], order="closest")
    is_wanted = table.label.isin([1, 4, 7, 9]) & (table.verdict == "confirmed") & table.lineage.str.contains("rotate")
    ids = table[is_wanted].sort_values(["change", "id"]).id.tolist()
    assert len(ids) > 5
    assert findings.count(selection) == len(ids)
    assert [finding.id for finding in findings.select(selection, limit=3, offset=2)] == ids[2:5]
    assert findings.count(Selection(predictions=[2])) == (table.prediction == 2).sum()
    assert next(findings.select(Selection(order="most repeated"))).repeats == table.repeats.max()


def test_a_filters_text_is_not_read_as_sql(store):
    assert store.findings.count(Selection(verdicts=["' OR 1 --"])) == 0


def test_exported_arrays_fail_again_when_reloaded(store, exported, lenet5, mnist):
    arrays = np.load(exported / "out.NPZ")
    images = arrays["images"]
    assert images.dtype == np.uint8
    assert images.shape == (store.findings.count(), 28, 28, 1)
    assert np.array_equal(arrays["labels"], mnist.labels[arrays["seed_ids"]])
    assert set(arrays["verdicts"]) == {"confirmed", "doubtful"}
    predictions = [lenet5.logits(image[None]).argmax().item() for image in pixels(images)]
    assert predictions == arrays["predictions"].tolist()


def test_the_zip_holds_the_same_pixels_and_rows_as_the_other_formats(exported):
    with zipfile.ZipFile(exported / "out.ZIP") as archive:
        rows = list(csv.DictReader(io.StringIO(archive.read("findings.csv").decode())))
        names = [row.pop("file") for row in rows]
        pictures = [np.asarray(Image.open(archive.open(name))) for name in names]
    assert np.array_equal(pictures, np.load(exported / "out.NPZ")["images"][..., 0])
    assert rows == list(csv.DictReader((exported / "out.CSV").read_text().splitlines()))


def test_an_empty_export_keeps_its_shape(small, tmp_path):
    empty = queued_campaign(small, inputs=0)
    worker.work(empty)
    Run(empty).export(tmp_path / "none.npz")
    assert np.load(tmp_path / "none.npz")["images"].shape == (0, 28, 28, 1)


@pytest.mark.parametrize(
    ("name", "words"), [("out.jpg", r"\.html, \.zip, \.npz, \.csv, \.suite"), ("folder.zip", "Cannot write")]
)
def test_a_failed_export_leaves_nothing(store, tmp_path, name, words):
    (tmp_path / "exports/folder.zip").mkdir(parents=True)
    with pytest.raises(SettingsError, match=words):
        Run(store).export(tmp_path / "exports" / name)
    assert [path.name for path in (tmp_path / "exports").rglob("*")] == ["folder.zip"]


def test_a_thinned_curve_keeps_both_ends(store):
    steps = [point.step for point in store.curve(10)]
    assert store.last_step() > 20
    assert steps[0] == 0
    assert steps[-1] == store.last_step()
    assert 5 <= len(steps) <= 11
