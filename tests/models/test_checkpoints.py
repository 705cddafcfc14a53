"""Checkpoints as training scripts write them. The right answers come from timm, torchvision and plain PyTorch."""

import argparse
import os
import re
import sys
from collections import OrderedDict, defaultdict, deque
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import timm
import torch
import torchvision
from torch import nn
from torch.ao import quantization

import fuzzlens
from fuzzlens.campaign.settings import CampaignSettings
from fuzzlens.errors import ModelError, SettingsError
from fuzzlens.models import Network, load_network
from fuzzlens.models.checkpoint_file import CheckpointFile
from fuzzlens.models.loading import ModelSpec
from fuzzlens.records import warnings_in
from fuzzlens.study.settings import StudySettings
from tests import forks
from tests.helpers import CPU, classifier, cli_json, noise_images, pixels, write_files
from tests.runs.helpers import migrated_settings


def lenet(noise=0.0):
    module = load_network("lenet5").module
    for weight in module.parameters():
        weight.data += noise * torch.randn_like(weight)
    return module


def has_weights_of(network, module):
    return all(torch.equal(value, module.state_dict()[name]) for name, value in network.module.state_dict().items())


def saved(tmp_path, content, name="best.pth", **options):
    torch.save(content, tmp_path / name, **options)
    return str(tmp_path / name)


@pytest.fixture
def raw_and_average(tmp_path):
    raw = lenet(noise=0.1)
    average = lenet()
    path = saved(tmp_path, {"epoch": 3, "state_dict": raw.state_dict(), "state_dict_ema": average.state_dict()})
    return raw, average, path


def test_the_moving_average_is_taken_as_timm_takes_it_and_the_advice_gives_the_other(raw_and_average):
    raw, _, path = raw_and_average
    by_timm = lenet(noise=1)
    timm.models.load_checkpoint(by_timm, path)
    network = load_network("lenet5", {"weights": path})
    assert has_weights_of(network, by_timm)

    (warning,) = warnings_in(network.facts)
    entry = re.search(r"--weights-entry (\w+)", warning)[1]
    chosen = load_network("lenet5", {"weights": path, "weights_entry": entry})
    assert has_weights_of(chosen, raw)
    assert warnings_in(chosen.facts) == []


def test_a_run_of_format_1_keeps_the_weights_that_it_tested(raw_and_average):
    raw, _, path = raw_and_average
    settings = migrated_settings("campaign", {"model": "lenet5", "weights": path})
    assert has_weights_of(load_network(settings.model, settings.model_and_data), raw)


def test_advice_keeps_its_field_for_a_page_or_a_diff_to_rename(raw_and_average):
    _, _, path = raw_and_average
    (warning,) = warnings_in(load_network("lenet5", {"weights": path}).facts)
    assert warning.with_fields({"weights_entry": "new_weights_entry"}).endswith("(--new-weights-entry state_dict).")
    with pytest.raises(ModelError) as raised:
        load_network("lenet5", {"weights": path, "weights_entry": "pupil"})
    assert raised.value.message.fields == ["weights_entry"]


def test_two_sets_with_equal_claims_are_refused_and_an_unknown_entry_too(tmp_path):
    teacher = lenet(noise=0.1)
    path = saved(tmp_path, {"student": lenet().state_dict(), "teacher": teacher.state_dict()})
    with pytest.raises(ModelError, match="student, teacher"):
        load_network("lenet5", {"weights": path})
    with pytest.raises(ModelError, match="no entry 'pupil'"):
        load_network("lenet5", {"weights": path, "weights_entry": "pupil"})
    assert has_weights_of(load_network("lenet5", {"weights": path, "weights_entry": "teacher"}), teacher)


class MakesAFolder:
    def __init__(self, path, function):
        self.call = function, (str(path),)

    def __reduce__(self):
        return self.call


def make_folder(path):
    Path(path).mkdir()


class AttributeDict(dict):
    """As Lightning keeps its hyper-parameters."""

    class Nested:
        pass


def test_objects_beside_the_weights_are_read_as_plain_data_and_never_run(tmp_path):
    module = lenet(noise=0.1)
    content = {
        "model": module.state_dict(),
        "args": argparse.Namespace(lr=0.1, output=Path("out")),
        "hyper_parameters": AttributeDict(width=np.int64(8), inner=AttributeDict(depth=2)),
        "best": np.float64(0.93),
        "classes": np.array(list("abcdefghij")),
        "history": defaultdict(list, loss=[0.5]),
        "others": [deque([1, 2]), {Path("a"): 1}, np.eye(2), np.array([]), AttributeDict.Nested()],
        "hook": MakesAFolder(tmp_path / "ran", make_folder),
    }
    path = saved(tmp_path, content)
    network = load_network("lenet5", {"weights": path})
    assert has_weights_of(network, module)
    assert network.classes == tuple("abcdefghij")
    read = CheckpointFile.read(path).content
    assert read["args"]["lr"] == 0.1
    assert read["hyper_parameters"] == {"width": 8, "inner": {"depth": 2}}
    assert read["best"] == 0.93
    assert read["history"] == {"loss": [0.5]}
    assert not (tmp_path / "ran").exists()


def test_what_the_caller_allows_torch_to_load_is_not_run_and_stays_allowed(tmp_path):
    path = saved(tmp_path, {"model": lenet().state_dict(), "hook": MakesAFolder(tmp_path / "ran", make_folder)})
    with torch.serialization.safe_globals([make_folder]):
        allowed = set(torch.serialization.get_safe_globals())
        assert has_weights_of(load_network("lenet5", {"weights": path}), lenet())
        assert set(torch.serialization.get_safe_globals()) == allowed
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("function", "options"),
    [(os.mkdir, {}), (make_folder, {"pickle_protocol": 4}), (make_folder, {"_use_new_zipfile_serialization": False})],
    ids=["the os module", "another protocol", "before PyTorch 1.6"],
)
def test_a_file_that_the_safe_loader_refuses_is_to_be_saved_again(tmp_path, function, options):
    content = {"model": lenet().state_dict(), "hook": MakesAFolder(tmp_path / "ran", function)}
    with pytest.raises(ModelError, match=r"safe loader refuses.*Save it again"):
        load_network("lenet5", {"weights": saved(tmp_path, content, **options)})
    assert not (tmp_path / "ran").exists()


def test_a_wrappers_normalisation_is_used_and_any_other_tensor_is_named(tmp_path, mnist):
    module = lenet()
    state = {f"model.{name}": value for name, value in module.state_dict().items()}
    state |= {"normalize.mean": torch.tensor(0.25), "normalize.std": torch.tensor(0.5), "temperature": torch.tensor(2)}
    network = load_network("lenet5", {"weights": saved(tmp_path, state)})
    x = pixels(mnist.images[:4])
    logits = fuzzlens.models.Classifier(network, mnist.images, CPU, None).logits(x)
    assert torch.allclose(logits, module((x - 0.25) / 0.5), atol=1e-4)
    assert any("temperature" in warning for warning in warnings_in(network.facts))


@pytest.mark.parametrize(("tag", "transform_input"), [("", True), (".NONE", False)])
def test_googlenet_is_built_as_its_checkpoint_was(tmp_path, tag, transform_input):
    module = torchvision.models.googlenet(transform_input=transform_input, aux_logits=False, init_weights=False)
    network = load_network(f"torchvision:googlenet{tag}", {"weights": saved(tmp_path, module.state_dict())})
    assert network.module.transform_input == transform_input
    assert has_weights_of(network, module)


def test_a_timm_backbone_gets_the_head_and_the_size_of_its_checkpoint(tmp_path):
    name = "vit_small_patch16_224.dino"
    module = timm.create_model(name, num_classes=3, img_size=32)
    network = load_network(f"timm:{name}", {"weights": saved(tmp_path, module.state_dict())})
    assert network.shape == (3, 32, 32)
    assert has_weights_of(network, module)


def test_the_arguments_of_timms_script_set_the_preprocessing(tmp_path):
    module = timm.create_model("test_resnet", num_classes=3)
    arguments = argparse.Namespace(model="test_resnet", gp=None, img_size=48, crop_pct=0.9, interpolation="nearest")
    path = saved(tmp_path, {"state_dict": module.state_dict(), "args": arguments})
    network = load_network("timm:test_resnet", {"weights": path, "interpolation": "bicubic"})
    assert (network.shape, network.crop, network.interpolation) == ((3, 48, 48), 0.9, "bicubic")


def test_an_empty_checkpoint_path_is_refused_and_random_weights_are_named(tmp_path):
    with pytest.raises(SettingsError, match="it is empty"):
        CampaignSettings.build({"weights": ""})
    (tmp_path / "net.py").write_text("from torch import nn\ndef build():\n    return nn.Linear(3, 2)\n")
    assert "untrained" in warnings_in(load_network(f"{tmp_path}/net.py:build").facts)[0]


@pytest.mark.parametrize("first_line", ["from .parts import WIDTH", "from zoo.parts import WIDTH"])
def test_a_model_file_inside_a_package_imports_its_neighbours(tmp_path, first_line):
    code = f"{first_line}\nfrom torch import nn\ndef build():\n    return nn.Linear(3, WIDTH)\n"
    for width in (4, 5):  # two projects whose packages have one name
        files = {"zoo/__init__.py": b"", "zoo/parts.py": f"WIDTH = {width}".encode(), "zoo/net.py": code.encode()}
        folder = write_files(tmp_path / str(width), files)
        assert load_network(f"{folder}/zoo/net.py:build").module.out_features == width


def exit_with_width(source):
    sys.exit(load_network(source).module.out_features)


def test_a_worker_does_not_take_a_neighbour_from_a_model_that_its_parent_loaded_later(tmp_path):
    code = b"from widths import WIDTH\nfrom torch import nn\ndef build():\n    return nn.Linear(3, WIDTH)\n"
    for width in (4, 5):
        write_files(tmp_path / str(width), {"widths.py": f"WIDTH = {width}".encode(), "net.py": code})
        load_network(f"{tmp_path}/{width}/net.py:build")
    process = forks.fork(exit_with_width, f"{tmp_path}/4/net.py:build")
    process.join()
    assert process.exitcode == 4


@pytest.mark.filterwarnings("ignore:.*weight_norm.*:FutureWarning")
def test_a_module_with_weight_norm_is_copied():
    module = nn.Sequential(OrderedDict(flat=nn.Flatten(), head=nn.utils.weight_norm(nn.Linear(64, 3))))
    x = pixels(noise_images())
    assert torch.allclose(classifier(module, noise_images()).logits(x), module(x))


def test_findings_of_a_bfloat16_module_reproduce(mnist):
    module = lenet().bfloat16()
    run = fuzzlens.fuzz(module, mnist.images[:50], mnist.labels[:50], inputs=600, strategy="random", device="cpu")
    finding = run.findings.iloc[0]
    assert run.reproduce(finding["id"], module).prediction == finding["prediction"]


def test_several_checkpoints_are_paired_with_their_models():
    assert StudySettings.build({"weights": ["a.pt", "b.pt"]}).models == ("lenet5::a.pt", "lenet5::b.pt")
    paired = StudySettings.build({"models": ["lenet1", "lenet4"], "weights": ["a.pt", "b.pt"]})
    assert paired.models == ("lenet1::a.pt", "lenet4::b.pt")
    with pytest.raises(SettingsError, match="Cannot pair"):
        StudySettings.build({"models": ["lenet1", "lenet4"], "weights": ["a.pt", "b.pt", "c.pt"]})


@pytest.mark.slow
def test_a_study_with_two_checkpoints_tests_two_models(tmp_path):
    saved(tmp_path, lenet().state_dict(), "old.pt")
    saved(tmp_path, lenet(noise=0.03).state_dict(), "new.pt")
    flags = ["--weights", "old.pt", "--weights", "new.pt", "--strategy", "random", "--criterion", "nc", "--workers", 1]
    answer = cli_json(
        "study", *flags, "--repeats", 1, "--passes", 256, "--seeds", 40, "--referee", "none", cwd=tmp_path
    )
    loaded = [fact["text"] for fact in answer["tested"] if fact["topic"] == "Weights"]
    assert loaded == ["10 tensors loaded from old.pt.", "10 tensors loaded from new.pt."]


def quantisation_aware():
    layers = nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten(), nn.Linear(144, 3)
    module = nn.Sequential(quantization.QuantStub(), *layers, quantization.DeQuantStub())
    module.qconfig = quantization.get_default_qat_qconfig(torch.backends.quantized.engine)
    return quantization.prepare_qat(module)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("is_converted", [False, True])
def test_a_quantised_checkpoint_loads_as_in_pytorch_and_its_observers_stop_learning(tmp_path, is_converted):
    images = noise_images()
    trained = quantisation_aware()
    trained(pixels(images))
    fresh = quantisation_aware()
    if is_converted:
        trained, fresh = (quantization.convert(module.eval()) for module in (trained, fresh))
    path = saved(tmp_path, {"model": trained.state_dict()})
    expected = trained.eval().apply(quantization.disable_observer)(pixels(images))
    model = ModelSpec("toy", {"weights": path}, Network("toy", fresh)).open(images, CPU)
    model.logits(50 * pixels(images))
    torch.testing.assert_close(model.logits(pixels(images)), expected)
    assert warnings_in(model.facts) == []


def test_a_namespace_keeps_its_preprocessing_once_pytorch_is_told_to_allow_it(tmp_path):
    arguments = argparse.Namespace(val_crop_size=24, val_resize_size=32, interpolation="bicubic")
    content = {"args": arguments, "model": lenet().state_dict(), "seed": torch.tensor([7], dtype=torch.uint64)}
    path = saved(tmp_path, content)
    with torch.serialization.safe_globals([argparse.Namespace]):
        network = load_network("lenet5", {"weights": path})
    assert (network.shape, network.crop, network.interpolation) == ((1, 24, 24), 0.75, "bicubic")


def test_timms_label_names_may_be_a_dict(tmp_path, monkeypatch):
    module = timm.create_model("test_resnet", num_classes=11)
    module.pretrained_cfg["label_names"] = {str(number): f"kind {number}" for number in sorted(range(11), key=str)}
    monkeypatch.setattr(timm, "create_model", lambda name, **options: module)
    assert load_network("timm:test_resnet").classes == tuple(f"kind {number}" for number in range(11))


def test_timms_model_kwargs_shape_the_model_and_load_nothing_else(tmp_path):
    trained = timm.create_model("test_resnet", act_layer="gelu").eval()

    def load(keywords):
        arguments = {"model": "test_resnet", "crop_pct": None, "gp": None, "model_kwargs": keywords}
        path = saved(tmp_path, {"args": argparse.Namespace(**arguments), "state_dict": trained.state_dict()})
        return load_network("timm:test_resnet", {"weights": path})

    x = torch.rand(1, 3, 32, 32)
    torch.testing.assert_close(load({"act_layer": "gelu"}).module.eval()(x), trained(x))
    with pytest.raises(ModelError, match="name other files"):
        load({"checkpoint_path": str(tmp_path / "other.pt")})


def test_a_backbone_with_no_head_is_refused():
    name = "test_vit"
    with mock.patch("timm.create_model", return_value=timm.create_model("test_vit", num_classes=0)):
        with pytest.raises(ModelError, match=r"no classification head.*--weights"):
            load_network(f"timm:{name}")
        assert load_network(f"timm:{name}", {"loading_rules": 2}).module.num_classes == 0


def test_a_checkpoint_of_another_timm_architecture_is_refused_though_its_tensors_fit(tmp_path):
    trained = timm.create_model("tf_mobilenetv3_small_075")
    arguments = argparse.Namespace(model="tf_mobilenetv3_small_075", gp=None, crop_pct=None)
    options = {"weights": saved(tmp_path, {"args": arguments, "state_dict": trained.state_dict()})}
    with pytest.raises(ModelError, match="was trained as tf_mobilenetv3_small_075"):
        load_network("timm:mobilenetv3_small_075", options)
    assert not warnings_in(load_network("timm:tf_mobilenetv3_small_075", options).facts)
    assert warnings_in(load_network("timm:mobilenetv3_small_075", {**options, "loading_rules": 2}).facts)
