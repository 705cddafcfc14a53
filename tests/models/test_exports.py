"""What an export says of itself, and the forms in which exporters leave a model."""

import os
import shutil
import zipfile

import numpy as np
import onnx
import pytest
import torch
from onnx import TensorProto, helper
from torch import nn

from fuzzlens.errors import ModelError
from fuzzlens.models import load_network
from fuzzlens.models.loading import ModelSpec
from fuzzlens.records import warnings_in
from tests.helpers import CPU, classifier, cli, noise_images, pixels
from tests.models.exports import to_onnx

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
IMAGES = noise_images(6, (8, 8, 3))
X = pixels(IMAGES)


class MeanColours(nn.Module):
    """Its logits show what it was given."""

    def forward(self, images):
        return images.float().mean((2, 3)) - 2


def declaring(folder, metadata, example=X, **options):
    model = onnx.load(path := to_onnx(MeanColours(), folder / "toy.onnx", example=example, **options))
    helper.set_model_props(model, metadata)
    onnx.save(model, path)
    return path


def colours_seen(path, images=IMAGES, **options):
    return ModelSpec(path, {"output_kind": "logits", **options}).open(images, CPU).logits(pixels(images)) + 2


@pytest.mark.parametrize(
    ("pixel_format", "pixel_range", "expected"),
    [
        ("Bgr8", "NominalRange_0_255", 255 * X.flip(1)),
        ("BGR8", "normalized_0_1", X.flip(1)),
        ("Rgb8", "Normalized_1_1", 2 * X - 1),
        ("Rgb8", "NominalRange_16_235", 16 + 219 * X),
    ],
)
def test_onnxs_own_metadata_says_how_pixels_are_given(tmp_path, pixel_format, pixel_range, expected):
    path = declaring(tmp_path, {"Image.BitmapPixelFormat": pixel_format, "image.nominalPixelRange": pixel_range})
    torch.testing.assert_close(colours_seen(path), expected.mean((2, 3)), atol=1e-4, rtol=1e-5)
    assert warnings_in(classifier(path, IMAGES).facts) == []
    for overruled in ({"channels": "rgb", "normalise": "none"}, {"loading_rules": 2}):
        torch.testing.assert_close(colours_seen(path, **overruled), X.mean((2, 3)))


def test_a_graph_of_bytes_takes_its_declared_order_and_an_unknown_range_is_refused(tmp_path):
    metadata = {"Image.BitmapPixelFormat": "Bgr8", "Image.NominalPixelRange": "NominalRange_0_255"}
    path = declaring(tmp_path, metadata, example=X.byte())
    torch.testing.assert_close(colours_seen(path), 255 * X.flip(1).mean((2, 3)))
    with pytest.raises(ModelError, match="pixel range 'up to 11'"):
        load_network(declaring(tmp_path, {"Image.NominalPixelRange": "up to 11"}))


def test_ultralytics_size_and_crop_are_followed_where_the_graph_leaves_them_free(tmp_path):
    path = declaring(tmp_path, {"imgsz": "[8, 8]", "task": "classify"}, has_free_size=True)
    wide = np.pad(IMAGES, [(0, 0), (0, 0), (4, 4), (0, 0)])
    torch.testing.assert_close(colours_seen(path, wide), X.mean((2, 3)))
    assert warnings_in(classifier(path, wide).facts) == []


def ending_in(folder, module, node, output_type):
    """The module's export, with one more node after its scores."""
    model = onnx.load(path := to_onnx(module, folder / "toy.onnx", example=X))
    node.input.append(model.graph.output[0].name)
    model.graph.node.append(node)
    model.graph.output[0].CopyFrom(helper.make_value_info(node.output[0], output_type))
    model.opset_import.append(helper.make_opsetid("ai.onnx.ml", 1))
    onnx.save(model, path, save_as_external_data=True, location="weights.bin", size_threshold=1024)
    return path


FLOATS = helper.make_tensor_type_proto(TensorProto.FLOAT, None)


@pytest.mark.parametrize("labels", [["pear", "apple", "fig"], [8, 3, 5]])
def test_scores_in_a_map_by_label_are_read_in_the_models_order(tmp_path, labels):
    module = nn.Sequential(nn.Flatten(), nn.Linear(192, 3), nn.Softmax(1))
    key, attribute = (TensorProto.STRING, "strings") if isinstance(labels[0], str) else (TensorProto.INT64, "int64s")
    node = helper.make_node("ZipMap", [], ["loss"], domain="ai.onnx.ml", **{f"classlabels_{attribute}": labels})
    maps = helper.make_sequence_type_proto(helper.make_map_type_proto(key, FLOATS))
    model = classifier(ending_in(tmp_path, module, node, maps), IMAGES)
    assert model.network.classes == tuple(map(str, labels))
    torch.testing.assert_close(model.logits(X).softmax(1), module(X))


def test_scores_in_a_sequence_are_read(tmp_path):
    module = nn.Sequential(nn.Flatten(), nn.Linear(192, 3))
    node = helper.make_node("SequenceConstruct", [], ["outputs"])
    model = classifier(ending_in(tmp_path, module, node, helper.make_sequence_type_proto(FLOATS)), IMAGES)
    torch.testing.assert_close(model.logits(X), module(X))


def test_onnxruntimes_telemetry_is_switched_off(tmp_path, monkeypatch):
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "0")
    load_network(declaring(tmp_path, {}))
    assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"


@pytest.mark.parametrize("is_frozen", [False, True])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_torchscript_is_given_the_type_of_its_weights(tmp_path, dtype, is_frozen):
    module = nn.Sequential(nn.Conv2d(3, 4, 8), nn.Flatten()).to(dtype).eval()
    script = torch.jit.script(module)
    (torch.jit.freeze(script) if is_frozen else script).save(tmp_path / "toy.pt")
    torch.testing.assert_close(classifier(str(tmp_path / "toy.pt"), IMAGES).logits(X), module(X.to(dtype)).float())


def with_members_changed(path, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: change(name, archive.read(name)) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return str(path)


@pytest.fixture
def program(tmp_path):
    torch.export.save(torch.export.export(nn.Sequential(nn.Flatten(), nn.Linear(192, 3)), (X,)), tmp_path / "toy.pt2")
    return tmp_path / "toy.pt2"


def test_a_program_from_a_gpu_is_to_be_exported_on_the_cpu(program, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(ModelError, match="Export it on the CPU"):
        load_network(with_members_changed(program, lambda _, content: content.replace(b'"cpu"', b'"cuda"')))


@pytest.mark.slow
def test_a_pt2_file_that_is_no_program_gets_its_cause_and_no_traceback(program, tmp_path):
    torch.save(load_network("lenet5").module.state_dict(), tmp_path / "weights.pt2")
    shutil.copy("assets/models/lenet5.safetensors", tmp_path / "weights.onnx")
    with_members_changed(program, lambda name, content: b"2.0" if name.endswith("archive_version") else content)
    for name, cause in (("weights.pt2", "holds weights"), ("weights.onnx", "holds weights"), ("toy.pt2", "version")):
        result = cli("check", "--model", tmp_path / name, "--data", "mnist:test")
        assert result.returncode == 2
        assert cause in result.stderr
        assert "Traceback" not in result.stderr
    assert load_network("lenet5", {"weights": str(tmp_path / "weights.pt2")}).digest == load_network("lenet5").digest


@pytest.mark.parametrize("form", ["checkpoint", "TorchScript", "exported"])
def test_an_archive_that_fails_its_checksum_is_refused(tmp_path, form):
    module = load_network("lenet5").module.eval()
    example = torch.zeros(2, 1, 28, 28)
    path = tmp_path / ("toy.pt2" if form == "exported" else "toy.pt")
    if form == "checkpoint":
        torch.save(module.state_dict(), path)
    elif form == "TorchScript":
        torch.jit.trace(module, example).save(path)
    else:
        torch.export.save(torch.export.export(module, (example,)), path)
    arguments = ("lenet5", {"weights": str(path)}) if form == "checkpoint" else (str(path),)
    load_network(*arguments)
    content = bytearray(path.read_bytes())
    content[content.index(max(module.parameters(), key=torch.numel).detach().numpy().tobytes()[:64]) + 99] ^= 1
    path.write_bytes(content)
    with pytest.raises(ModelError, match="fails its checksum"):
        load_network(*arguments)


def test_an_archive_that_was_saved_without_checksums_loads(tmp_path, request):
    request.addfinalizer(lambda: torch.serialization.set_crc32_options(True))
    torch.serialization.set_crc32_options(False)
    torch.save(load_network("lenet5").module.state_dict(), tmp_path / "toy.pt")
    assert load_network("lenet5", {"weights": str(tmp_path / "toy.pt")}).digest == load_network("lenet5").digest
