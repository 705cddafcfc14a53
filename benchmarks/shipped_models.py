"""Exported and Hugging Face models against their originals: `python -m benchmarks.shipped_models FOLDER`.

FOLDER holds photographs in a folder for each ImageNet class. The models are downloaded.
"""

import sys
from pathlib import Path

import numpy as np
import torch
import transformers
from onnxruntime import quantization

import fuzzlens
from benchmarks import scratch_home
from fuzzlens.data import load_data
from fuzzlens.models.forward import ForwardPass
from fuzzlens.models.loading import ModelSpec
from fuzzlens.models.pixels import to_device, to_unit

CPU = torch.device("cpu")
RESNET_18 = "timm:resnet18.a1_in1k"
CALIBRATION_IMAGES = 32
DIFF_IMAGES = 100
DIFF_CONDITIONS = ("gaussian_noise", "defocus_blur", "fog", "low_contrast", "jpeg_compression")


class _Calibration(quantization.CalibrationDataReader):
    def __init__(self, inputs: np.ndarray) -> None:
        self._inputs = iter(inputs)

    def get_next(self) -> dict[str, np.ndarray] | None:
        image = next(self._inputs, None)
        return None if image is None else {"images": image[None]}


def export_int8(photographs: str, folder: Path) -> Path:
    """ResNet-18 as an ONNX file with 8-bit weights and activations, calibrated on some clean photographs."""
    model, data = ModelSpec(RESNET_18).open_with_data(load_data(photographs), CPU)
    rows = np.random.default_rng(1).permutation(len(data))[:CALIBRATION_IMAGES]
    inputs = ForwardPass(model.network, CPU).preprocessor(to_unit(to_device(data.images[rows], CPU))).contiguous()
    batch = {0: torch.export.Dim("batch")}
    exported = folder / "resnet18.onnx"
    module = model.network.module
    torch.onnx.export(module, (inputs[:2],), exported, input_names=["images"], dynamic_shapes=(batch,), verbose=False)
    quantised = folder / "resnet18-int8.onnx"
    quantization.quantize_static(exported, quantised, _Calibration(inputs.numpy()), per_channel=True)
    return quantised


def diff_with_int8(photographs: str, folder: Path) -> None:
    copy = export_int8(photographs, folder)
    diff = fuzzlens.diff(RESNET_18, copy, photographs, conditions=DIFF_CONDITIONS, images=DIFF_IMAGES, device="cpu")
    print(*diff.sentences, *diff.warnings, sep="\n")
    print(diff.conditions[["condition", "old", "new", "fixed", "broken", "clear"]].to_string(index=False), flush=True)


def against_the_pipeline(name: str, photographs: str) -> None:
    model, data = ModelSpec(f"hf:{name}").open_with_data(load_data(photographs), CPU)
    probabilities = torch.cat([reading.logits.softmax(1) for reading in model.read_all(data.images, 8)])
    files = [str(file) for file in sorted(Path(photographs).glob("*/*"))]
    answers = transformers.pipeline("image-classification", name, device="cpu")(files, top_k=1)
    same = 0
    differences = []
    for ours, (theirs,) in zip(probabilities, answers, strict=True):
        same += model.network.classes[ours.argmax()].endswith(theirs["label"])
        differences.append(abs(float(ours.max()) - theirs["score"]))
    print(
        f"{name}: the same class for {same} of {len(files)}; its probability differs by up to {max(differences):.4f}."
    )


if __name__ == "__main__":
    with scratch_home() as home:
        diff_with_int8(sys.argv[1], home)
        against_the_pipeline("microsoft/resnet-50", sys.argv[1])
