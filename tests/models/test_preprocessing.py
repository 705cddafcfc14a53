"""How images are prepared for a model and its referee, against torchvision and timm, and the account of that."""

import re

import numpy as np
import pytest
import timm
import torch
from PIL import Image
from torch import nn
from torchvision import transforms

import fuzzlens
from fuzzlens import library
from fuzzlens.campaign.settings import CampaignSettings
from fuzzlens.data import ImageSet, load_data
from fuzzlens.loading.model_under_test import ModelUnderTest
from fuzzlens.loading.objects import InMemoryInputs
from fuzzlens.models import Network, load_network
from fuzzlens.models.loading import ModelSpec
from fuzzlens.models.network import published
from fuzzlens.models.objects import network_of
from fuzzlens.models.pixels import to_bytes, to_host
from fuzzlens.models.trials import frame_for
from tests.helpers import CPU, cli_json, pixels, write_files

PHOTO = np.asarray(Image.fromarray(load_data("photos:sample").images[0]).resize((120, 90)))
BICUBIC = transforms.InterpolationMode.BICUBIC
TRANSFORMS = {
    "squash": ({"crop": "squash", "interpolation": "bilinear"}, transforms.Resize((32, 32))),
    "crop": (
        {"crop": "32/40", "interpolation": "bicubic"},
        transforms.Compose([transforms.Resize(40, BICUBIC), transforms.CenterCrop(32)]),
    ),
}


def any_size():
    return nn.Sequential(nn.Conv2d(3, 2, 3), nn.AdaptiveAvgPool2d(1))


def levels_apart(image, expected):
    return np.abs(image.astype(int) - np.asarray(expected)).max()


@pytest.mark.parametrize("as_array", [False, True], ids=["files", "arrays"])
@pytest.mark.parametrize(("options", "transform"), TRANSFORMS.values(), ids=TRANSFORMS)
def test_the_flags_give_what_the_users_transform_gives(tmp_path, options, transform, as_array):
    settings = CampaignSettings.build({"model": "python:net", "data": "python:data", "size": 32, **options})
    data = load_data(write_files(tmp_path / "set", {"a.png": PHOTO}))
    if as_array:
        data = ImageSet.from_arrays("arrays", PHOTO[None])
    tested = ModelUnderTest.open(settings, InMemoryInputs(Network.copy_of("net", any_size()), data), ())
    seen = to_host(to_bytes(tested.model.resized(pixels(tested.data.images[:1]))))[0]
    assert levels_apart(seen, transform(Image.fromarray(PHOTO))) <= 2
    assert not any(fact.topic == "Preprocessing" for fact in tested.facts)


@pytest.mark.parametrize("mode", ["squash", "border"])
def test_timms_crop_mode_is_followed(tmp_path, monkeypatch, mode):
    config = {"input_size": (3, 32, 32), "crop_pct": 1.0, "crop_mode": mode, "interpolation": "bicubic"}
    config |= {"mean": (0.5, 0.4, 0.2), "std": (0.5, 0.5, 0.5)}
    monkeypatch.setattr(timm.data, "resolve_model_data_config", lambda module: config)
    torch.save(timm.create_model("test_resnet").state_dict(), tmp_path / "tuned.pt")
    network = load_network("timm:test_resnet", {"weights": str(tmp_path / "tuned.pt")})
    framed = frame_for(network, load_data(write_files(tmp_path / "set", {"a.png": PHOTO})))
    by_timm = timm.data.create_transform(**config, normalize=False)(Image.fromarray(PHOTO))
    assert levels_apart(framed.images[:1][0], by_timm.permute(1, 2, 0)) <= 2


@pytest.mark.parametrize("size", [(90, 120), (131, 77), (64, 64), (20, 20)], ids=str)
@pytest.mark.parametrize(
    ("mode", "share", "interpolation"),
    [
        ("center", 0.875, "bicubic"),
        ("center", 1.0, "bilinear"),
        ("squash", 0.95, "bicubic"),
        ("border", 1.0, "bicubic"),
    ],
)
def test_arrays_are_framed_as_published_just_as_files_are(tmp_path, size, mode, share, interpolation):
    photo = np.asarray(Image.fromarray(PHOTO).resize(size))
    framing = {"shape": (3, 32, 32), "crop": share, "crop_mode": mode, "interpolation": interpolation}
    network = Network("net", any_size(), **framing, origins=published("size", "crop", "interpolation"))

    def seen(data, **options):
        model, data = ModelSpec("net", options, network).open_with_data(data, CPU)
        return to_host(to_bytes(model.resized(pixels(data.images[:1]))))[0]

    arrays = ImageSet.from_arrays("arrays", photo[None])
    assert levels_apart(seen(arrays), seen(load_data(write_files(tmp_path / "set", {"a.png": photo})))) <= 2
    stretched = Image.fromarray(photo).resize((32, 32), Image.Resampling.BILINEAR)
    assert levels_apart(seen(arrays, loading_rules=2), stretched) <= 2  # as a stored run began


def test_small_images_and_those_that_a_referee_is_given_are_not_cropped():
    network = Network("net", any_size(), (3, 32, 32), crop=0.5, origins=published("size", "crop"))
    for side, is_beside in ((16, False), (48, True)):
        photo = Image.fromarray(PHOTO).resize((side, side))
        model = ModelSpec("net", in_memory=network, is_beside=is_beside).open(np.asarray(photo)[None], CPU)
        seen = to_host(to_bytes(model.resized(pixels(np.asarray(photo)[None]))))[0]
        assert levels_apart(seen, photo.resize((32, 32), Image.Resampling.BILINEAR)) <= 2


@pytest.mark.parametrize("stored_channels", [1, 3])
@pytest.mark.parametrize("own_channels", [1, 3])
def test_a_size_leaves_a_function_the_colours_that_it_takes(stored_channels, own_channels):
    weights = torch.randn(own_channels * 16 * 16, 4)
    network = network_of("toy", lambda images: images.flatten(1) @ weights)
    model = ModelSpec("toy", {"size": "16"}, network).open(PHOTO[None, :, :, :stored_channels], CPU)
    assert model.network.shape == (own_channels, 16, 16)


def test_a_function_that_takes_any_colours_keeps_grey_images_grey():
    network = network_of("toy", lambda images: images[:, 0, 0, :3] * 9 - 4)
    assert ModelSpec("toy", {"size": "16"}, network).open(PHOTO[None, :, :, :1], CPU).network.shape == (1, 16, 16)


def test_an_assumed_size_is_called_assumed_everywhere(tmp_path):
    torch.save(timm.create_model("test_resnet", num_classes=2).state_dict(), tmp_path / "tuned.pt")
    folder = write_files(tmp_path / "set", {"0/a.png": PHOTO, "1/b.png": PHOTO[:50]})
    flags = ["--model", "timm:test_resnet", "--weights", tmp_path / "tuned.pt", "--data", folder]
    answer = cli_json("check", *flags, "--normalise", "half")
    texts = {fact["topic"]: fact["text"] for fact in answer["tested"] if not fact["doubtful"]}
    assert "160×160 images in colour (assumed from the architecture)" in texts["Size"]
    assert "(given)" in texts["Normalisation"]
    assert any(re.search("--size.*--crop.*--interpolation", warning) for warning in answer["warnings"])


class NeedsNormalising(nn.Module):
    """It reads digits only if their pixels run from 0 to 255."""

    def __init__(self, name):
        super().__init__()
        self.digits = load_network(name).module

    def forward(self, x):
        return self.digits(x / 255)


def referee_share(mnist, model, **settings):
    images = mnist.images[:40]
    health = fuzzlens.check(model, images, mnist.labels[:40], referee=NeedsNormalising("lenet4"), **settings)
    return int(health.checks[-1].value.removesuffix("%"))


def test_a_referee_takes_its_own_normalisation_or_that_of_a_model_with_its_source(mnist):
    assert referee_share(mnist, "lenet5") < 20
    assert referee_share(mnist, "lenet5", referee_normalise="0-255") > 90
    assert referee_share(mnist, NeedsNormalising("lenet5"), normalise="0-255") > 90
    assert referee_share(mnist, NeedsNormalising("lenet5"), normalise="0-255", referee_normalise="none") < 20


class ReadsBgr(nn.Module):
    """A bundled model that was trained on what OpenCV reads, with a mean and a deviation in that order."""

    normalise = "0.2,0.4,0.6/0.5,0.3,0.1"

    def __init__(self, name):
        super().__init__()
        self.objects = load_network(name).module

    def forward(self, x):
        blue, green, red = x.unbind(1)
        return self.objects(torch.stack([0.1 * red + 0.6, 0.3 * green + 0.4, 0.5 * blue + 0.2], 1))


@pytest.mark.parametrize("crop", ["0.875", "border"])
def test_bgr_is_the_colours_reversed_before_they_are_normalised(crop):
    network = Network.copy_of("net", any_size())
    options = {"size": "32", "crop": crop, "normalise": ReadsBgr.normalise}
    by_flag = ModelSpec("net", {**options, "channels": "bgr"}, network).open(PHOTO[None], CPU)
    by_hand = ModelSpec("net", options, network).open(PHOTO[None], CPU)
    torch.testing.assert_close(by_flag.logits(pixels(PHOTO[None])), by_hand.logits(pixels(PHOTO[None, :, :, ::-1])))
    assert "The colours are in the order BGR (given)." in [fact.text for fact in by_flag.facts]


def test_a_referee_takes_its_own_channels_or_those_of_a_model_with_its_source():
    images = load_data("cifar10:test").images[:4]
    expected = ModelSpec("cifar10-cnn").open(images, CPU).logits(pixels(images))
    own = {"model": "vgg11-slim", "referee_channels": "BGR", "referee_normalise": ReadsBgr.normalise}
    inherited = {"model": "python:net", "channels": "bgr", "normalise": ReadsBgr.normalise}
    for values in (own, inherited):
        settings = CampaignSettings.build({"data": "cifar10:test", "referee": "python:net", **values})
        referee = ModelSpec.of_referee(settings, Network.copy_of("net", ReadsBgr("cifar10-cnn"))).open(images, CPU)
        torch.testing.assert_close(referee.logits(pixels(images)), expected, atol=1e-3, rtol=0)


def test_a_diffs_new_model_takes_its_own_channels_and_a_library_entry_keeps_them():
    options = {"data": "cifar10:test", "images": 30, "conditions": "fog", "new_normalise": ReadsBgr.normalise}
    assert fuzzlens.diff("cifar10-cnn", ReadsBgr("cifar10-cnn"), **options).cells.broken.sum() > 10
    assert fuzzlens.diff("cifar10-cnn", ReadsBgr("cifar10-cnn"), new_channels="bgr", **options).cells.broken.sum() == 0
    old = {"channels": "bgr", "normalise": options.pop("new_normalise")}
    assert fuzzlens.diff(ReadsBgr("cifar10-cnn"), "cifar10-cnn", **old, **options).cells.broken.sum() == 0
    with library.draft("model", "opencv") as entry:
        entry.values.update(model="cifar10-cnn", channels="bgr")
    assert load_network("library:opencv").channel_order == "bgr"
