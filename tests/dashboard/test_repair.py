"""The Repair page."""

import numpy as np
import pytest
import safetensors.torch

from fuzzlens import worker
from tests.dashboard.helpers import click, open_page, said, table_rows
from tests.dashboard.stored_runs import stored_campaign
from tests.helpers import fuzz


def test_with_no_confirmed_findings_the_page_says_what_to_do():
    assert "so run one first" in said(open_page("repair").markdown)
    stored_campaign("unrefereed")
    assert "unchecked findings and no confirmed findings" in said(open_page("repair").markdown)


@pytest.mark.slow
def test_repair_download_and_fuzz_again(tmp_path, mnist_train, launched, redirects, downloads):
    small = tmp_path / "small.npz"
    np.savez(small, images=mnist_train.images[:300], labels=mnist_train.labels[:300])
    fuzz("lenet1", small, profile_data=small, referee="lenet5", inputs=1000)
    app = open_page("repair")
    app.number_input(key="repair.epochs").set_value(1)
    app.number_input(key="repair.fresh_inputs").set_value(100)
    click(app, "Start repair")
    (repair,) = launched
    assert redirects == [("repair", {"run": repair.id})]
    worker.work(repair)

    app = open_page("repair", run=repair.id)
    assert "a copy of lenet1 on the confirmed findings of DeepHunter" in said(app.markdown)
    measures = [measure for measure, *_ in table_rows(app.table[0])]
    assert "Confirmed findings in a fresh deephunter campaign of 100 inputs" in measures
    assert "conv1.weight" in safetensors.torch.load(downloads("Download weights"))

    click(app, "Fuzz it")
    again = launched[-1]
    assert again.settings.weights.endswith("repaired.safetensors")
    worker.work(again)
    assert "Spent the budget of 1,000 inputs" in said(open_page("live", run=again.id).success)
