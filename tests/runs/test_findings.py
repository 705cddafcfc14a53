import csv
import io
import zipfile

import numpy as np
import pytest
from PIL import Image

from fuzzlens import export
from fuzzlens.errors import SettingsError
from fuzzlens.runs import Selection, open_store
from tests.helpers import fuzz, pixels


@pytest.fixture
def run():
    # Steps far below a grey level make failures that rounding would undo, unless it comes first.
    return fuzz(mutators=["pgd:step=0.4/255:steps=3", "translate", "rotate:angle=-60..60"], inputs=1500)


def test_filters_orders_and_pages_agree_with_pandas(run):
    table, findings = run.findings, open_store(run.id).findings
    selection = Selection(labels=[1, 4, 7, 9], verdicts=["confirmed"], mutators=["rotate"], order="closest")
    wanted = table[
        table.label.isin([1, 4, 7, 9]) & (table.verdict == "confirmed") & table.lineage.str.contains("rotate")
    ]
    ids = wanted.sort_values(["change", "id"]).id.tolist()
    assert findings.count(selection) == len(ids) > 5
    assert [finding.id for finding in findings.select(selection, limit=3, offset=2)] == ids[2:5]
    assert findings.count(Selection(predictions=[2])) == (table.prediction == 2).sum()
    assert next(findings.select(Selection(order="most repeated"))).repeats == table.repeats.max()
    assert findings.count(Selection(verdicts=["' OR 1 --"])) == 0


def test_every_format_is_lossless_and_fails_again_when_reloaded(run, tmp_path, lenet5, mnist):
    for kind in export.FORMATS:
        run.export(tmp_path / "new folder" / f"out.{kind.upper()}")
    arrays = np.load(tmp_path / "new folder/out.NPZ")
    images = arrays["images"]
    assert (images.dtype, images.shape) == (np.uint8, (len(run.findings), 28, 28, 1))
    assert np.array_equal(arrays["labels"], mnist.labels[arrays["seed_ids"]])
    assert set(arrays["verdicts"]) == {"confirmed", "doubtful"}
    assert [lenet5.logits(image[None]).argmax().item() for image in pixels(images)] == arrays["predictions"].tolist()
    with zipfile.ZipFile(tmp_path / "new folder/out.ZIP") as archive:
        rows = list(csv.DictReader(io.StringIO(archive.read("findings.csv").decode())))
        assert np.array_equal([np.asarray(Image.open(archive.open(row.pop("file")))) for row in rows], images[..., 0])
    assert rows == list(csv.DictReader((tmp_path / "new folder/out.CSV").read_text().splitlines()))


def test_an_empty_export_keeps_its_shape_and_a_failed_one_leaves_nothing(tmp_path):
    run = fuzz(inputs=0)
    run.export(tmp_path / "none.npz")
    assert np.load(tmp_path / "none.npz")["images"].shape == (0, 28, 28, 1)
    (tmp_path / "folder.zip").mkdir()
    for name, words in (("out.jpg", r"\.npz, \.zip, \.csv or \.html"), ("folder.zip", "Cannot write")):
        with pytest.raises(SettingsError, match=words):
            run.export(tmp_path / name)
    assert {path.name for path in tmp_path.iterdir()} == {"home", "none.npz", "folder.zip"}


def test_a_thinned_curve_keeps_both_ends():
    store = open_store(fuzz(inputs=400, batch_size=4).id)
    steps = [point.step for point in store.curve(10)]
    assert (steps[0], steps[-1]) == (0, 100)
    assert 5 <= len(steps) <= 11
