"""A clone that has not fetched its large files holds a pointer in place of each. Every reader says so."""

import io

import numpy as np
import pytest

from fuzzlens.data import load_data
from fuzzlens.data.class_names import read_class_names
from fuzzlens.errors import FuzzLensError
from fuzzlens.models import load_network
from fuzzlens.models.backbone import Backbone
from fuzzlens.settings.data_options import ReadOptions
from tests.helpers import CPU, noise_images, write_files

POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"4d" * 32 + b"\nsize 12345\n"
IMAGE = noise_images()[0]


def npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def as_weights(path):
    return load_network("lenet5", {"weights": path})


def in_its_folder(read):
    return lambda path: read(path.rpartition("/")[0])


def beside(name, **options):
    return lambda path: load_data(f"{path.rpartition('/')[0]}/{name}", ReadOptions(**options))


CASES = [
    *((name, {}, load_network) for name in ("m.onnx", "m.pt", "m.pt2", "m.safetensors", "m.h5")),
    *((name, {}, as_weights) for name in ("w.pth", "w.safetensors")),
    *((name, {}, load_data) for name in ("d.npz", "d.npy", "d.zip", "d.csv", "d.png", "t10k-images-idx3-ubyte.gz")),
    ("names.txt", {}, read_class_names),
    ("model.safetensors", {"config.json": b'{"model_type": "resnet"}'}, in_its_folder(load_network)),
    ("model.safetensors", {"config.json": b'{"pretrained_cfg": {}}'}, in_its_folder(lambda at: Backbone(at, CPU))),
    ("a.jpg", {}, in_its_folder(load_data)),
    ("labels.csv", {"a.png": IMAGE}, in_its_folder(load_data)),
    ("metadata.jsonl", {"a.png": IMAGE}, in_its_folder(load_data)),
    ("test_batch", {"batches.meta": b""}, in_its_folder(load_data)),
    ("y.npy", {"x.npy": npy(noise_images())}, beside("x.npy")),
    ("t.csv", {"x.npy": npy(noise_images())}, beside("x.npy", labels_table="t.csv")),
]


@pytest.mark.parametrize(("name", "others", "read"), CASES, ids=[name for name, _, _ in CASES])
def test_a_pointer_is_named_as_one(tmp_path, name, others, read):
    folder = write_files(tmp_path / "clone", {name: POINTER, **others})
    with pytest.raises(FuzzLensError, match=rf"{name}.* Git LFS pointer.*git lfs pull"):
        read(f"{folder}/{name}")


def test_an_image_that_is_a_pointer_is_listed_as_one(tmp_path):
    (line,) = load_data(write_files(tmp_path / "set", {"a.png": IMAGE, "b.png": POINTER})).skipped
    assert line.startswith("b.png: only a Git LFS pointer")
