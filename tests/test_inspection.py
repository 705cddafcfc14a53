from collections import Counter, defaultdict
from html.parser import HTMLParser
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn

import fuzzlens
from fuzzlens.campaign import reviews
from fuzzlens.campaign.groups import largest_groups
from fuzzlens.campaign.inspection import explain
from fuzzlens.campaign.inspection.inspector import FindingInspector, as_batch
from fuzzlens.campaign.inspection.shrink import shrink
from fuzzlens.campaign.neurons import neuron_report
from fuzzlens.campaign.selection import Selection
from fuzzlens.errors import FuzzLensError
from fuzzlens.loading.objects import InMemoryInputs
from fuzzlens.models import load_network
from fuzzlens.repair.inputs import RepairInputs
from fuzzlens.repair.settings import RepairSettings
from fuzzlens.repair.sources import usable_findings
from fuzzlens.runs.catalogue import open_store
from fuzzlens.settings.mutators import MutatorSettings
from tests.gan.helpers import module_home
from tests.helpers import classifier, fuzz, mutate, noise_images, pixels


@pytest.fixture(scope="module")
def deep_run(tmp_path_factory):
    """A run whose lineages are several mutations long, with its store. No test may change it."""
    with module_home(tmp_path_factory):
        run = fuzz("lenet1", strategy="deephunter:deeptest:keep=1", inputs=2500, batch_size=64)
        return SimpleNamespace(table=run.findings, store=open_store(run.id))


@pytest.fixture(scope="module")
def store(deep_run):
    return deep_run.store


@pytest.fixture(scope="module")
def findings(store):
    """The deep run's findings, the longest lineage first."""
    return sorted(store.findings.select(), key=lambda finding: len(finding.lineage), reverse=True)


@pytest.fixture(scope="module")
def inspector(store):
    return FindingInspector(store)


@pytest.mark.parametrize("name", MutatorSettings.members)
def test_a_mutator_at_no_strength_changes_nothing(name, mnist, lenet5):
    images = pixels(mnist.images[:2])
    settings_class = MutatorSettings.members[name]
    neutral = settings_class.model_construct(**(dict(settings_class()) | settings_class.neutral))
    torch.testing.assert_close(mutate(neutral, images, lenet5, torch.tensor([7, 2])), images, atol=1e-5, rtol=0)


def test_lineages_replay_exactly(findings, inspector):
    assert len(findings[0].lineage) > 2
    for finding in findings[:10]:
        reproduction = inspector.reproduce(finding)
        assert reproduction.identical
        assert reproduction.prediction == finding.prediction


def test_the_filmstrip_starts_at_the_seed_and_marks_the_first_wrong_frame(store, findings, inspector):
    for finding in findings[:10]:
        frames = inspector.filmstrip(finding)
        _, seed_confidence = store.seed(finding.seed_id).top[0]
        assert frames[0].confidence == pytest.approx(seed_confidence, abs=1e-4)
        wrong = [index for index, frame in enumerate(frames) if frame.prediction != finding.label]
        marked = [index for index, frame in enumerate(frames) if frame.flip]
        assert marked == [wrong[0]]


def test_shrinking_drops_and_weakens_mutations_and_keeps_the_failure(store, findings, inspector):
    originals = findings[:5]
    shrunk = [shrink(inspector, finding) for finding in originals]
    for finding, result in zip(originals, shrunk, strict=True):
        assert inspector.model.predict(as_batch(result.image)) == finding.prediction
        assert torch.equal(inspector.replay(finding, [result.lineage]), as_batch(result.image))
        distance = np.linalg.norm(result.image / 255 - store.seed(finding.seed_id).image / 255)
        assert result.change == pytest.approx(distance, abs=1e-3)
    assert sum(result.change for result in shrunk) < sum(finding.change for finding in originals)
    assert sum(len(result.lineage) for result in shrunk) < sum(len(finding.lineage) for finding in originals)


def test_a_walks_finding_shrinks_by_pixels_given_its_model_again(mnist):
    module = load_network("lenet1").module
    run = fuzz(module, mnist.images[:64], mnist.labels[:64], strategy="dlfuzz", inputs=400)
    first = run.findings.iloc[0]
    assert run.shrink(first.id, module).change < first.change
    assert run.reproduce(first.id, module).prediction == first.prediction
    with pytest.raises(FuzzLensError, match="as model="):
        run.shrink(first.id)
    with pytest.raises(FuzzLensError, match="has changed"):
        run.shrink(first.id, load_network("lenet4").module)


def test_grad_cam_is_the_class_activation_map_of_a_pooled_network():
    """Selvaraju et al. prove that the two agree."""
    convolutions = nn.Sequential(nn.Conv2d(1, 3, 1), nn.ReLU(), nn.Conv2d(3, 4, 3, padding=1))
    head = nn.Linear(4, 2)
    images = noise_images(1)
    model = classifier(nn.Sequential(convolutions, nn.AdaptiveAvgPool2d(1), nn.Flatten(), head), images)
    feature_maps = convolutions(pixels(images))[0]
    for target in (0, 1):
        expected = torch.einsum("c,chw->hw", head.weight[target], feature_maps).relu().detach()
        found = explain.attention(model, images[0], target)
        np.testing.assert_allclose(found.heat, expected / expected.max().clamp_min(1e-20), atol=1e-4)


def test_the_saliency_of_a_linear_model_is_its_weights():
    linear = nn.Linear(64, 2)
    images = noise_images(1)
    found = explain.attention(classifier(nn.Sequential(nn.Flatten(), linear), images), images[0], target=1)
    weights = linear.weight[1].abs().detach()
    np.testing.assert_allclose(found.heat.flatten(), weights / weights.max(), atol=1e-5)


def test_what_a_finding_newly_covers_is_what_it_adds_to_the_seeds(store, findings, inspector):
    seeds = [seed.image for seed in store.seeds() if seed.label == seed.prediction]
    before = fuzzlens.measure("lenet1", np.stack(seeds))
    after = fuzzlens.measure("lenet1", np.stack([*seeds, findings[0].image]))
    added = {name: round((after.coverage[name] - share) * after.cells[name]) for name, share in before.coverage.items()}
    assert {novelty.criterion: novelty.cells for novelty in explain.novelty(inspector, findings[0])} == added
    assert added["kmnc:1000"] > 0


@pytest.fixture(scope="module")
def neuron_reports(store):
    """For each neuron, its report and that report's cells by criterion."""
    setup = store.setup()
    reports = [neuron_report(store, setup, neuron) for neuron in range(setup.neurons)]
    return [(report, {cells.criterion: cells for cells in report.cells}) for report in reports]


def test_the_neurons_cells_add_up_to_the_coverage(store, neuron_reports):
    sections_hit = sum(cells["kmnc:1000"].covered.sum() for _, cells in neuron_reports)
    assert sections_hit / 26_000 == store.progress().coverage["kmnc:1000"]


def test_a_neurons_first_hit_does_cover_it(neuron_reports, inspector):
    input_numbers = []
    for neuron, (report, cells) in enumerate(neuron_reports):
        upper_corner = cells["snac"]
        assert (upper_corner.first_hit is not None) == upper_corner.covered[0]
        if upper_corner.first_hit:
            input_number, image = upper_corner.first_hit
            input_numbers.append(input_number)
            _, profiled_high = report.profiled
            assert inspector.model.read(as_batch(image)).neurons[0, neuron] > profiled_high
    assert max(input_numbers) > 0  # some were mutants, and not seeds


@pytest.mark.parametrize(
    ("by", "columns"), [("pair", ["label", "prediction"]), ("cause", ["cause"]), ("seed", ["seed_id"])]
)
def test_weaknesses_are_the_largest_groups_and_their_filters_find_them(deep_run, store, by, columns):
    found = largest_groups(store.findings, store.setup(), Selection(), by, 3)
    assert [weakness.count for weakness in found] == deep_run.table.value_counts(columns)[:3].tolist()
    largest = found[0]
    members = list(store.findings.select(Selection(**largest.filters)))
    assert f"{len(members)} finding" in largest.sentence
    if by != "cause":
        causes = Counter(finding.cause for finding in members)
        _, _, named_cause = largest.sentence.removesuffix(".").rpartition("under ")
        assert causes[named_cause] == max(causes.values())


def test_reviews_change_the_counts_feed_a_repair_and_undo_in_order():
    run = fuzz("lenet1", inputs=1500)
    folder = open_store(run.id).folder
    confirmed_before = run.summary["confirmed"]
    rejected, accepted = run.findings.query("verdict == 'confirmed'").id[:2]
    run.review(rejected, True)
    run.review(rejected, False)
    run.review(accepted, True)
    assert run.summary["confirmed"] == confirmed_before - 1
    assert (run.findings.verdict == "confirmed").sum() == confirmed_before - 1
    assert "agrees with you on 1 of 2" in reviews.tally(folder).sentence
    usable = [finding.id for finding in run.store.findings.select(usable_findings(unchecked=False))]
    assert len(usable) == confirmed_before - 1
    assert rejected not in usable

    assert reviews.undo(folder) == accepted
    assert reviews.undo(folder) == rejected
    assert run.finding(rejected).review == "confirmed"
    assert run.finding(accepted).review is None
    assert run.summary["confirmed"] == confirmed_before


def test_with_no_referee_a_persons_verdicts_are_enough_to_repair():
    run = fuzz("lenet1", inputs=1500, referee="none")
    for number in run.findings.drop_duplicates("seed_id").id[:4]:
        run.review(number, True)
    assert "4 confirmed by you" in repr(run)
    assert (
        len(RepairInputs.open(RepairSettings(runs=(run.id,), method="findings"), InMemoryInputs()).findings.taught) == 2
    )


class Page(HTMLParser):
    """The text of an HTML page, and the attributes of its elements by tag."""

    def __init__(self, html):
        super().__init__()
        self.text = ""
        self.elements = defaultdict(list)
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.elements[tag].append(dict(attributes))

    def handle_data(self, data):
        self.text += data


def test_the_report_stands_alone_and_keeps_users_text_as_text(tmp_path):
    names = [f'<script>"{digit}' for digit in range(10)]
    run = fuzz("lenet1", inputs=1500, classes=names, name="<img src=//x>")
    run.export(tmp_path / "report.html")
    page = Page((tmp_path / "report.html").read_text(encoding="utf-8"))
    assert page.elements.keys().isdisjoint({"script", "link", "a"})
    assert page.elements["img"]
    for image in page.elements["img"]:
        assert image["src"].startswith("data:image/png")
        assert image["alt"]
    assert len(page.elements["polyline"]) == 7
    assert f"{run.summary['confirmed']} confirmed" in page.text
    assert "<img src=//x>" in page.text
    assert 'into <script>"' in page.text
    assert "--inputs 1500" in page.text
