from collections import Counter
from html.parser import HTMLParser

import numpy as np
import pytest
import torch
from torch import nn

import fuzzlens
from fuzzlens.errors import FuzzLensError
from fuzzlens.inspection import explain
from fuzzlens.inspection.inspector import FindingInspector
from fuzzlens.inspection.shrink import shrink
from fuzzlens.models import load_network
from fuzzlens.models.pixels import to_device
from fuzzlens.presentation.weaknesses import weaknesses
from fuzzlens.repair.data import RepairData
from fuzzlens.runs import Selection, open_store, reviews
from fuzzlens.runs.neurons import neuron_report
from fuzzlens.settings.mutators import MutatorSettings
from fuzzlens.settings.repair import RepairSettings
from tests.helpers import CPU, classifier, fuzz, mutate, noise_images, pixels


@pytest.fixture
def deep():
    """A run whose lineages are several links long."""
    store = open_store(fuzz("lenet1", strategy="deephunter:deeptest:keep=1", inputs=2500, batch_size=64).id)
    return store, sorted(store.findings.select(), key=lambda finding: -len(finding.lineage))


@pytest.mark.parametrize("name", MutatorSettings.members)
def test_a_mutator_at_no_strength_changes_nothing(name, mnist, lenet5):
    x, member = pixels(mnist.images[:2]), MutatorSettings.members[name]
    still = member.model_construct(**{**dict(member()), **member.neutral})
    torch.testing.assert_close(mutate(still, x, lenet5, torch.tensor([7, 2])), x, atol=1e-5, rtol=0)


def test_lineages_replay_exactly_and_the_filmstrip_marks_the_flip(deep):
    (store, findings), inspector = deep, FindingInspector(deep[0])
    assert len(findings[0].lineage) > 2
    for finding in findings[:10]:
        result, frames = inspector.reproduce(finding), inspector.filmstrip(finding)
        assert (result.identical, result.prediction) == (True, finding.prediction)
        assert frames[0].confidence == pytest.approx(store.seed(finding.seed_id).top[0][1], abs=1e-4)
        flip = [frame.flip for frame in frames].index(True)
        assert [frame.prediction == finding.label for frame in frames[: flip + 1]] == [True] * flip + [False]


def test_shrinking_drops_and_weakens_mutations_and_keeps_the_failure(deep):
    (store, findings), inspector = deep, FindingInspector(deep[0])
    results = [(finding, shrink(inspector, finding)) for finding in findings[:5]]
    for finding, result in results:
        assert inspector.model.predict(to_device(result.image[None], CPU)) == finding.prediction
        assert np.array_equal(inspector.replay(finding, [result.lineage])[0].permute(1, 2, 0), result.image)
        distance = np.linalg.norm(result.image / 255 - store.seed(finding.seed_id).image / 255)
        assert result.change == pytest.approx(distance, abs=1e-3)
    assert sum(result.change for _, result in results) < sum(finding.change for finding, _ in results)
    assert any(len(result.lineage) < len(finding.lineage) for finding, result in results)


def test_a_walks_finding_shrinks_by_pixels_given_its_model_again(mnist):
    net = load_network("lenet1").module
    run = fuzz(net, mnist.images[:64], mnist.labels[:64], strategy="dlfuzz", inputs=400)
    first = run.findings.iloc[0]
    assert run.shrink(first.id, net).change < first.change
    assert run.reproduce(first.id, net).prediction == first.prediction
    for model, words in ((None, "as model="), (load_network("lenet4").module, "has changed")):
        with pytest.raises(FuzzLensError, match=words):
            run.shrink(first.id, model)


def test_grad_cam_is_the_class_activation_map_of_a_pooled_network():
    """Selvaraju et al. prove that the two agree."""
    net = nn.Sequential(
        nn.Conv2d(1, 3, 1),
        nn.ReLU(),
        nn.Conv2d(3, 4, 3, padding=1),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(4, 2),
    )
    images = noise_images(1)
    for target in (0, 1):
        expected = torch.einsum("c,chw->hw", net[5].weight[target], net[:3](pixels(images))[0]).relu().detach()
        found = explain.attention(classifier(net, images), images[0], target)
        np.testing.assert_allclose(found.heat, expected / expected.max().clamp_min(1e-20), atol=1e-4)
    dense = nn.Sequential(nn.Flatten(), nn.Linear(64, 2))
    saliency, weights = explain.attention(classifier(dense, images), images[0], 1), dense[1].weight[1].abs().detach()
    np.testing.assert_allclose(saliency.heat.flatten(), weights / weights.max(), atol=1e-5)


def test_what_a_finding_newly_covers_is_what_it_adds_to_the_seeds(deep):
    store, findings = deep
    seeds = np.stack([seed.image for seed in store.seeds() if seed.label == seed.prediction])
    before, after = (fuzzlens.measure("lenet1", each) for each in (seeds, np.concatenate([seeds, [findings[0].image]])))
    added = {name: round((after.coverage[name] - share) * after.cells[name]) for name, share in before.coverage.items()}
    assert {each.criterion: each.cells for each in explain.novelty(FindingInspector(store), findings[0])} == added
    assert added["kmnc:1000"] > 0


def test_a_neurons_witness_covers_it_and_the_cells_add_up(deep):
    store, setup = deep[0], deep[0].setup()
    reports, model = (
        [neuron_report(store, setup, neuron) for neuron in range(setup.neurons)],
        FindingInspector(store).model,
    )
    sections = sum(report.cells[0].covered.sum() for report in reports)
    assert sections / 26_000 == store.progress().coverage["kmnc:1000"]
    pushed = [
        (n, report, cells) for n, report in enumerate(reports) for cells in report.cells if cells.criterion == "snac"
    ]
    assert all((cells.first_hit is not None) == cells.covered[0] for *_, cells in pushed)
    witnessed = [(n, report, cells.first_hit) for n, report, cells in pushed if cells.first_hit]
    assert any(number > 0 for *_, (number, _) in witnessed)
    for neuron, report, (_, image) in witnessed:
        assert model.read(to_device(image[None], CPU)).neurons[0, neuron] > report.profiled[1]


@pytest.mark.parametrize(
    ("by", "columns"), [("pair", ["label", "prediction"]), ("cause", ["cause"]), ("seed", ["seed_id"])]
)
def test_weaknesses_are_the_largest_groups_and_their_filters_find_them(deep, by, columns):
    store, table = deep[0], fuzzlens.open_run(deep[0].id).findings
    found = weaknesses(store.findings, store.setup(), Selection(), by, 3)
    assert [each.count for each in found] == table.value_counts(columns)[:3].tolist()
    members = list(store.findings.select(Selection(**found[0].filters)))
    causes = Counter(each.cause for each in members)
    assert f"{len(members)} finding" in found[0].sentence
    assert by == "cause" or causes[found[0].sentence.rpartition("under ")[2][:-1]] == max(causes.values())


def test_reviews_change_the_counts_feed_a_repair_and_undo_in_order():
    run = fuzz("lenet1", inputs=1500)
    store, before, table = open_store(run.id), run.summary["confirmed"], run.findings
    wrong, right = table.query("verdict == 'confirmed'").id[:2]
    for number, real in ((wrong, True), (wrong, False), (right, True)):
        run.review(number, real)
    assert run.summary["confirmed"] == before - 1 == (run.findings.verdict == "confirmed").sum()
    assert "agrees with you on 1 of 2" in reviews.tally(store.folder).sentence
    evidence = RepairData.gather(RepairSettings(runs=(run.id,)))
    assert len(evidence.train_findings) + len(evidence.held_out) == before - 1
    assert [reviews.undo(store.folder) for _ in range(2)] == [right, wrong]
    assert (run.finding(wrong).review, run.finding(right).review, run.summary["confirmed"]) == (
        "confirmed",
        None,
        before,
    )


def test_with_no_referee_a_persons_verdicts_are_enough_to_repair():
    run = fuzz("lenet1", inputs=1500, referee="none")
    for number in run.findings.drop_duplicates("seed_id").id[:4]:
        run.review(number, True)
    assert "4 confirmed by you" in repr(run)
    assert len(RepairData.gather(RepairSettings(runs=(run.id,))).train_findings) == 2


def test_the_report_stands_alone_and_keeps_users_text_as_text(tmp_path):
    names = [f'<script>"{digit}' for digit in range(10)]
    run = fuzz("lenet1", inputs=1500, classes=names, name="<img src=//x>")
    run.export(tmp_path / "report.html")
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag, parser.handle_data = (
        lambda tag, attributes: tags.append((tag, dict(attributes))),
        texts.append,
    )
    parser.feed((tmp_path / "report.html").read_text())
    text = "".join(texts)
    assert not {"script", "link", "a"} & {tag for tag, _ in tags}
    assert all(each["src"].startswith("data:image/png") and each["alt"] for tag, each in tags if tag == "img")
    assert sum(tag == "polyline" for tag, _ in tags) == 7
    assert all(
        part in text
        for part in (f"{run.summary['confirmed']} confirmed", "<img src=//x>", 'into <script>"', "--inputs 1500")
    )
