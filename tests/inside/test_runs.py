"""What a run stores and shows of its model's inside: painted coverage, neurons' cards, the reference and the gaps."""

import numpy as np
import pytest

import fuzzlens
from fuzzlens.campaign.gaps import TrainingComparison
from fuzzlens.campaign.inspection.inside import card_with_patches
from fuzzlens.campaign.inspection.inspector import FindingInspector, as_batch
from fuzzlens.campaign.painting import painted_scene
from tests.helpers import cli, cli_json, fuzz

CRITERIA = ["nc:0.75", "kmnc:8", "nbc", "snac", "tknc:2", "tknp"]


def test_the_painted_cells_add_up_to_each_criterions_coverage():
    run = fuzz("lenet5", seeds=20, inputs=600, guide=CRITERIA[0], criteria=CRITERIA, strategy="random")
    scene = painted_scene(run.store, run.store.setup())
    seeds_alone = run.store.curve()[0].coverage
    assert [lane["spelling"] for lane in scene["criteria"]] == CRITERIA[:5]
    for lane in scene["criteria"]:
        for part, coverage in (("covered", run.coverage), ("began", seeds_alone)):
            digits = "".join(layer[part] for layer in lane["layers"])
            assert len(digits) == 236 * lane["cells"]
            assert digits.count("9") / len(digits) == pytest.approx(coverage[lane["spelling"]])
    assert [layer.get("size") for layer in scene["layers"]] == [[28, 28], [14, 14], [1, 1], [1, 1], None]


def test_a_card_places_the_finding_in_the_profiled_range():
    run = fuzz("lenet1", seeds=20, inputs=600, guide=CRITERIA[0], criteria=CRITERIA, strategy="random")
    inspector = FindingInspector(run.store)
    finding = next(run.store.findings.select())
    card = card_with_patches(inspector, 6, finding)
    profile = run.store.constants("profile")
    assert (card["layer"], card["channel"]) == ("conv2", 2)
    assert (card["range"]["low"], card["range"]["high"]) == (profile["low"][6], profile["high"][6])
    assert card["marks"]["changed"] == inspector.model.read(as_batch(finding.image)).neurons[0, 6]
    section = int(8 * (card["marks"]["seed"] - profile["low"][6]) / (profile["high"][6] - profile["low"][6]))
    assert card["covered"][section] == 1
    assert len(card["patches"]["most"]) == 8


@pytest.fixture
def without_sevens(tmp_path, mnist):
    """Files of training digits, and of test digits with no seven."""
    train, test = np.random.default_rng(0).permutation(len(mnist))[:1600].reshape(2, -1)
    for name, rows in (("train", train), ("test", test[mnist.labels[test] != 7]), ("whole", test)):
        np.savez(tmp_path / f"{name}.npz", images=mnist.images[rows], labels=mnist.labels[rows])
    return tmp_path, mnist.labels[train]


@pytest.mark.slow
def test_the_command_names_the_gaps_and_gives_a_reference(without_sevens):
    folder, train_labels = without_sevens
    flags = ("coverage", "--model", "lenet5", "--profile-data", folder / "train.npz", "--data")
    result = cli_json(*flags, folder / "test.npz")
    assert [train_labels[gap["row"]] for gap in result["gaps"][:10]] == [7] * 10
    scores = [gap["score"] for gap in result["gaps"]]
    assert scores == sorted(scores, reverse=True)
    assert result["reference_images"] == result["images"]
    assert "nbc" not in result["reference"]

    whole = cli(*flags, folder / "whole.npz", "--criterion", "nc:0.75").stdout
    of_training_images = fuzzlens.measure("lenet5", folder / "train.npz", criteria="nc:0.75").coverage["nc:0.75"]
    assert f"{of_training_images:.1%}" in whole.partition("800 training images")[2]
    assert "No gap was found" in whole


def test_a_run_that_only_measures_stores_its_gaps_as_pictures(without_sevens):
    folder, train_labels = without_sevens
    run = fuzzlens.fuzz("lenet5", folder / "test.npz", preset="mnist-coverage", profile_data=folder / "train.npz")
    gap, *_ = TrainingComparison.of(run.store).gaps
    assert set(train_labels[gap.rows]) == {7}
    assert np.array_equal(gap.pictures, np.load(folder / "train.npz")["images"][gap.rows])
    assert gap.sentence in run._repr_html_()
