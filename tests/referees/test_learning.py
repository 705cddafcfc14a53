"""Learning a referee: its backbone, its images and its classifiers."""

import json
import re
import sys

import numpy as np
import pytest
import torch
from sklearn.linear_model import Ridge

import fuzzlens
from fuzzlens.campaign.settings import CampaignSettings
from fuzzlens.classroom import admit
from fuzzlens.errors import DataError, ModelError, SettingsError
from fuzzlens.generators.settings import GeneratorSettings
from fuzzlens.models import load_network
from fuzzlens.models.backbone import Backbone
from fuzzlens.models.pixels import to_device
from fuzzlens.oracle.learnt import FOLDS, LearntReferee, Probes
from fuzzlens.runs.catalogue import list_runs
from tests.helpers import CPU, digit_folders, fuzz
from tests.referees.backbones import save_timm, save_transformers_dinov2

pytestmark = pytest.mark.slow


def learn(backbone, data):
    return LearntReferee.learn(Backbone(backbone, CPU), data, 10, 0.6, lambda share: None)


def account(health):
    return " ".join(fact.text for fact in health.tested)


def test_each_classifier_is_the_ridge_regression_of_the_other_folds():
    targets = torch.tensor([0] * 40 + [1] * 15 + [2] * 25)
    features = torch.randn(80, 6) + torch.eye(6)[targets]
    folds = torch.arange(80) % FOLDS
    probes = Probes.fit(features, targets, folds, torch.ones(80, dtype=torch.bool))
    kept = folds != 3
    importance = 1 / targets[kept].bincount()[targets[kept]]
    theirs = Ridge(alpha=1).fit(features[kept], np.eye(3)[targets[kept]], importance / importance.mean())
    ours = probes.logits(features, torch.full((80,), 3)).numpy()
    scale = ours.sum(1).mean()  # a row of a ridge regression on one-hot targets sums to 1
    assert np.allclose(ours / scale, theirs.predict(features), atol=1e-4)


def test_no_opinion_rests_on_the_label_of_its_seed_or_of_a_copy_of_it(backbone, mnist):
    data = mnist.subset(np.array([*range(200), 0]))
    referee = learn(backbone, data)
    seed = to_device(data.images[:1], CPU)
    fold = referee.folds_of(seed)
    assert referee.folds[0] == referee.folds[200] == fold
    assert referee.folds_of(torch.nn.functional.interpolate(seed, scale_factor=2.0)) == fold

    # With labels that are mere noise, only a classifier that had seen an image could know its label.
    labels = np.random.default_rng(0).integers(2, size=60)
    images = np.random.default_rng(1).integers(256, size=(60, 14, 14, 1), dtype=np.uint8)
    referee = learn(backbone, type(data).from_arrays("noise", images, labels))
    batch = to_device(images, CPU)
    own_seeds, _ = referee.opinion(batch, torch.tensor(labels))
    other_seeds, _ = referee.opinion(batch, torch.tensor(labels), seeds=batch.roll(1, 0))
    assert (own_seeds.numpy() == labels).mean() < 0.65 < (other_seeds.numpy() == labels).mean()


def test_a_referee_confirms_digits_and_no_blank_and_is_cached(backbone, mnist, home, monkeypatch):
    data = mnist.subset(np.arange(400))
    referee = learn(backbone, data)
    images = to_device(mnist.images[400:600], CPU)
    labels = mnist.labels[400:600]
    predictions, support = referee.opinion(images, torch.tensor(labels))
    assert (predictions.numpy() == labels).mean() == pytest.approx(referee.calibration.accuracy, abs=0.1)
    assert referee.calibration.confirms(labels, support.numpy()).mean() > 0.5
    _, support = referee.opinion(torch.full_like(images[:10], 30), torch.arange(10))
    assert support.max() < 0.5

    (cached,) = (home / "referees").iterdir()
    cached.write_bytes(b"damaged")
    assert torch.equal(learn(backbone, data).probes.weights, referee.probes.weights)
    monkeypatch.setattr("fuzzlens.oracle.learnt._read", None)
    assert torch.equal(learn(backbone, data).probes.weights, referee.probes.weights)


def test_it_learns_from_the_referee_data_or_else_the_profile_data_or_else_the_data(learning, mnist, tmp_path):
    data = digit_folders(tmp_path / "data", mnist, 150)
    few = digit_folders(tmp_path / "few", mnist, 12)

    def check(**values):
        return fuzzlens.check("lenet5", data, device="cpu", **learning, **values)

    own = (mnist.images[:300], mnist.labels[:300])
    assert "300 images of python:referee_data" in account(check(profile_data="mnist:train", referee_data=own))
    assert "300 images of mnist:train" in account(check(profile_data="mnist:train"))
    assert f"150 images of {data}" in account(check())
    text = account(check(profile_data=few))
    assert f"150 images of {data}" in text
    assert "The profile data is not used" in text
    shifted = check(referee_data=(mnist.images[:300], (mnist.labels[:300] + 1) % 10))
    assert any("does not recognise" in warning for warning in shifted.warnings)


def test_too_few_images_or_no_labels_are_said(learning, mnist):
    for labels, words in ((mnist.labels[:30], "too few images"), (None, "has no labels")):
        with pytest.raises(DataError, match=words):
            fuzz("lenet5", mnist.images[:30], labels, inputs=100, **learning)
        health = fuzzlens.check("lenet5", mnist.images[:30], labels, **learning)
        assert words in health.checks[-1].detail
        assert not health.first_campaign(CampaignSettings.build(learning)).learns_referee
    assert list_runs() == []

    rows = np.flatnonzero((mnist.labels[:300] != 7) | (np.arange(300) < 20))
    health = fuzzlens.check("lenet5", mnist.images[rows], mnist.labels[rows], **learning)
    assert "class 7" in health.referee.unjudged
    assert "cannot judge class 7: it had fewer than 8" in health.checks[-1].detail


def test_a_timm_backbone_takes_another_size_and_leaves_torchs_random_state_alone(backbone):
    state = torch.get_rng_state()
    resized = Backbone(backbone, CPU, (28, 42))
    assert torch.equal(torch.get_rng_state(), state)
    assert resized.features(torch.zeros((2, 1, 9, 17), dtype=torch.uint8)).shape == (2, 256)
    assert resized.digest != Backbone(backbone, CPU).digest


def test_a_convolutional_timm_backbone_works_at_its_own_size(tmp_path):
    backbone = Backbone(save_timm(tmp_path, "test_resnet", side=40), CPU)
    assert backbone.size == (40, 40)
    assert backbone.features(torch.zeros((2, 3, 9, 17), dtype=torch.uint8)).shape == (2, 96)


def test_a_referee_is_learnt_on_a_transformers_backbone_too(mnist, tmp_path):
    referee = learn(save_transformers_dinov2(tmp_path), mnist.subset(np.arange(300)))
    assert referee.calibration.accuracy > 0.6


def test_a_convolutional_transformers_backbone_works_at_its_own_size(tmp_path):
    from transformers import ConvNextImageProcessor, ResNetConfig, ResNetForImageClassification

    config = ResNetConfig(embedding_size=4, hidden_sizes=[8], depths=[1])
    ResNetForImageClassification(config).save_pretrained(tmp_path)
    ConvNextImageProcessor(size={"shortest_edge": 40}).save_pretrained(tmp_path)
    backbone = Backbone(str(tmp_path), CPU)
    assert backbone.size == (40, 40)
    assert backbone.features(torch.zeros((2, 3, 9, 17), dtype=torch.uint8)).shape == (2, 8)


def test_a_backbone_that_brings_its_own_code_or_lacks_a_part_is_refused(tmp_path):
    folder = tmp_path / "backbone"
    save_transformers_dinov2(folder)
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps({**config, "num_hidden_layers": 2}))
    with pytest.raises(ModelError, match="its weights lack"):
        Backbone(str(folder), CPU)

    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    own = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config", "AutoModel": "own.Model"}}
    (folder / "config.json").write_text(json.dumps(own))
    with pytest.raises(ModelError, match="has its own code for"):
        Backbone(str(folder), CPU)
    assert not (tmp_path / "ran").exists()

    (folder / "model.safetensors").unlink()
    with pytest.raises(ModelError, match=r"has no model\.safetensors"):
        Backbone(str(folder), CPU)
    (folder / "config.json").unlink()
    with pytest.raises(ModelError, match=r"Cannot read config\.json"):
        Backbone(str(folder), CPU)
    with pytest.raises(ModelError, match="is no folder"):
        Backbone(str(tmp_path / "missing"), CPU)


@pytest.mark.parametrize(
    ("kind", "values", "words"),
    [
        (CampaignSettings, {"referee": "learn", "referee_weights": "a.pt"}, "does not apply to a learnt referee"),
        (CampaignSettings, {"referee_backbone": "a/b"}, "--referee-backbone.*--referee learn"),
        (CampaignSettings, {"referee": "none", "referee_data": "mnist:train"}, "needs a referee"),
        (CampaignSettings, {"model": "a.py:b", "data": "c", "referee_data": "d"}, "needs a referee"),
        (GeneratorSettings, {"referee": "learn"}, "too slow"),
        (GeneratorSettings, {"referee_data": "mnist:train"}, "not calibrated"),
    ],
)
def test_a_setting_that_would_have_no_effect_is_refused(kind, values, words):
    with pytest.raises(SettingsError, match=words):
        kind.build(values)


def test_a_classroom_learns_no_referee(backbone, monkeypatch):
    with pytest.raises(SettingsError, match="learns no referee"):
        admit(CampaignSettings.build({"referee": "learn"}))
    monkeypatch.setenv("FUZZLENS_CLASSROOM", "1")
    with pytest.raises(SettingsError, match="Classroom mode"):
        Backbone(backbone, CPU)


def test_only_the_models_of_transformers_need_it(learning, tmp_path, monkeypatch):
    folder = save_transformers_dinov2(tmp_path / "backbone")
    monkeypatch.setitem(sys.modules, "transformers", None)  # as if it were not installed
    assert fuzz("lenet1", inputs=1000, strategy="survey", seeds=40, **learning).summary["confirmed"] > 0
    advice = re.escape('needs transformers. Install it with: pip install ".[hf]"')
    with pytest.raises(ModelError, match=advice):
        Backbone(folder, CPU)
    with pytest.raises(ModelError, match=advice):
        load_network("hf:microsoft/resnet-50")


@pytest.mark.downloads
def test_the_default_backbone_tells_ships_from_frogs_after_eight_of_each():
    data = fuzzlens.data.load_data("cifar10:test")
    rows = np.concatenate([np.flatnonzero(data.labels == label)[:8] for label in (6, 8)])
    health = fuzzlens.check("vgg11-slim", data.images[rows], data.labels[rows], referee="learn", batch_size=8)
    assert health.referee.accuracy >= 15 / 16
    assert health.referee.unjudged == []


def test_the_images_that_it_learnt_from_do_not_go_through_the_backbone_again(backbone, mnist, monkeypatch):
    data = mnist.subset(np.arange(120))
    referee = learn(backbone, data)
    images = to_device(mnist.images[115:125], CPU)
    expected = referee.backbone.features(images)
    referee.remember(data)
    counts = []
    features = Backbone.features
    monkeypatch.setattr(Backbone, "features", lambda self, batch: counts.append(len(batch)) or features(self, batch))
    torch.testing.assert_close(referee.read(images)[1], expected, atol=1e-4, rtol=0)
    assert counts == [5]


def test_a_backbone_keeps_to_float32_where_rounding_would_blur_its_features(backbone, mnist, monkeypatch):
    images = to_device(mnist.images[:4], CPU)
    exact = Backbone(backbone, CPU).features(images)
    monkeypatch.setattr("fuzzlens.models.backbone.precision_for", lambda *_: "bfloat16")
    monkeypatch.setattr("fuzzlens.models.backbone._MOST_ROUNDING", 1e-6)
    assert torch.equal(Backbone(backbone, CPU, precision="auto").features(images), exact)
    assert 0 < torch.dist(Backbone(backbone, CPU, precision="bfloat16").features(images), exact) < 0.1
