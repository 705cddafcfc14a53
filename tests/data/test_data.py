import gzip
import os
import pickle
import struct
import sys

import lmdb
import numpy as np
import pytest
import torch
import torchvision

from fuzzlens.data import ImageSet, load_data, trees
from fuzzlens.data.image_set import Stream
from fuzzlens.errors import DataError
from tests.data.helpers import labels_of
from tests.helpers import encoded, noise_images

IMAGES = noise_images(5, (6, 7, 1))
LABELS = np.array([0, 2, 1, 1, 0])


def test_mnist_is_whole(mnist, mnist_train):
    assert mnist.images.shape == (10_000, 28, 28, 1)
    assert mnist_train.images.shape == (60_000, 28, 28, 1)
    assert mnist.labels[:5].tolist() == [7, 2, 1, 0, 4]
    assert np.bincount(mnist_train.labels).tolist() == [5923, 6742, 5958, 6131, 5842, 5421, 5918, 6265, 5851, 5949]


@pytest.mark.parametrize(
    "images",
    [
        IMAGES[..., 0],
        IMAGES.transpose(0, 3, 1, 2),
        IMAGES.astype(np.int64),
        IMAGES / 255,
        IMAGES.astype(np.uint16) * 257,
        (IMAGES / 255).astype(np.float16),
        np.asfortranarray(IMAGES),
        torch.tensor(IMAGES / 255, requires_grad=True),
        list(IMAGES),
    ],
)
def test_images_read_the_same_in_any_ordinary_form(images):
    assert ImageSet.from_arrays("x", images).digest == ImageSet("x", IMAGES, None).digest


@pytest.mark.parametrize("labels", [LABELS[:, None], np.eye(3)[LABELS], LABELS.astype(float), LABELS.astype(">u2")])
def test_labels_read_the_same_in_any_ordinary_form(labels):
    assert ImageSet.from_arrays("x", IMAGES, labels).labels.tolist() == LABELS.tolist()


@pytest.mark.parametrize(
    ("arrays", "words"),
    [
        ({"images": IMAGES / 50 - 2.4}, "look normalised"),
        ({"images": IMAGES.astype(float)}, "Convert them to uint8"),
        ({"images": np.full((2, 4, 4), np.nan)}, "NaN"),
        ({"images": IMAGES[:0]}, "no images"),
        ({"images": IMAGES.reshape(5, -1)}, "Reshape"),
        ({"images": IMAGES, "labels": LABELS[:3]}, "5 images but labels"),
        ({"images": IMAGES, "labels": LABELS - 1}, "label -1"),
        ({"images": IMAGES.astype(str)}, "must be numbers"),
        ({"images": IMAGES, "labels": LABELS.astype(object)}, "numpy.savez"),
        ({"images": IMAGES, "truth": LABELS}, "holds images, truth"),
    ],
)
def test_bad_arrays_are_refused_with_advice(tmp_path, arrays, words):
    np.savez(tmp_path / "data.npz", **arrays)
    with pytest.raises(DataError, match=words):
        load_data(str(tmp_path / "data.npz"))


def test_missing_damaged_and_oversized_files_are_refused(tmp_path, monkeypatch):
    path = tmp_path / "data.npz"
    with pytest.raises(DataError, match="does not exist"):
        load_data(str(path))
    np.savez(path, images=IMAGES)
    monkeypatch.setattr(trees, "MAX_UNPACKED_BYTES", 100)
    with pytest.raises(DataError, match="over the limit"):
        load_data(str(path))
    path.write_bytes(path.read_bytes()[:90])
    with pytest.raises(DataError, match="Cannot read"):
        load_data(str(path))


@pytest.mark.parametrize(
    ("split", "count", "first_labels", "first_pixel"),
    [("test", 2000, [3, 8, 8, 0, 6, 6], [158, 112, 49]), ("train", 4000, [6, 9, 9, 4, 1, 1], [59, 62, 63])],
)
def test_the_cifar10_sample_is_the_start_of_each_split(split, count, first_labels, first_pixel):
    data = load_data(f"cifar10:{split}")
    assert data.images.shape == (count, 32, 32, 3)
    assert data.labels[:6].tolist() == first_labels
    assert data.images[0, 0, 0].tolist() == first_pixel


def test_an_npz_in_the_manner_of_keras_gives_the_split_asked_for(tmp_path):
    np.savez(tmp_path / "d.npz", x_train=IMAGES[:3], y_train=LABELS[:3], x_test=IMAGES[3:], y_test=["b", "a"])
    assert labels_of(load_data(f"{tmp_path}/d.npz")) == ["b", "a"]
    assert load_data(f"{tmp_path}/d.npz:train").labels.tolist() == [0, 2, 1]


@pytest.mark.parametrize(("images", "labels"), [("images", "labels"), ("X_test", "y_test"), ("pets", "pets_labels")])
def test_an_npy_file_streams_and_finds_its_labels(tmp_path, images, labels):
    np.save(tmp_path / images, IMAGES.transpose(0, 3, 1, 2) / 255)
    np.save(tmp_path / labels, LABELS)
    data = load_data(f"{tmp_path / images}.npy")
    assert isinstance(data.images, Stream)
    assert np.array_equal(data.images[[4, 1]], IMAGES[[4, 1]])
    assert np.array_equal(data.labels, LABELS)
    assert np.array_equal(data.subset(np.array([3, 0])).images[1], IMAGES[0])


def write_idx(folder, pack):
    folder.mkdir(parents=True)
    for prefix, rows in (("train", slice(3)), ("t10k", slice(3, 5))):
        for kind, array in (("images-idx3", IMAGES[rows, ..., 0]), ("labels-idx1", LABELS[rows].astype(np.uint8))):
            content = struct.pack(f">3sB{array.ndim}I", b"\0\0\x08", array.ndim, *array.shape) + array.tobytes()
            if pack:
                (folder / f"{prefix}-{kind}-ubyte.gz").write_bytes(gzip.compress(content))
            else:
                (folder / f"{prefix}-{kind}-ubyte").write_bytes(content)


@pytest.mark.parametrize(("name", "key"), [("MNIST", "mnist"), ("FashionMNIST", "fashion-mnist")])
def test_torchvisions_idx_folders_read_as_torchvision_reads_them(home, name, key):
    root = home / "datasets" / key
    write_idx(root / name / "raw", pack=False)
    for suffix, train in (("", False), (":train", True)):
        theirs = getattr(torchvision.datasets, name)(root, train=train)
        for ours in (load_data(f"{root}{suffix}"), load_data(f"torchvision:{key}{suffix}")):
            assert np.array_equal(ours.images[..., 0], theirs.data.numpy())
            assert np.array_equal(ours.labels, theirs.targets.numpy())
    assert list(ours.class_names) == (theirs.classes if "Fashion" in name else [])


def test_an_idx_file_is_read_packed_and_refused_when_cut_short(tmp_path):
    write_idx(tmp_path / "raw", pack=True)
    path = tmp_path / "raw" / "train-images-idx3-ubyte.gz"
    assert load_data(str(path)).digest == ImageSet("x", IMAGES[:3], LABELS[:3]).digest
    path.write_bytes(path.read_bytes()[:60])
    with pytest.raises(DataError, match="Cannot read"):
        load_data(str(path))


class Mkdir:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_cifar10_batches_are_read_without_running_their_code(tmp_path, protocol):
    images = noise_images(3, (32, 32, 3))
    folder = tmp_path / "cifar-10-batches-py"
    folder.mkdir()
    (folder / "batches.meta").touch()
    batch = {b"data": images.transpose(0, 3, 1, 2).reshape(3, -1), b"labels": [3, 8, 0]}
    (folder / "test_batch").write_bytes(pickle.dumps(batch, protocol))
    data = load_data(str(tmp_path))
    assert np.array_equal(data.images, images)
    assert data.class_names[data.labels[0]] == "cat"
    (folder / "test_batch").write_bytes(pickle.dumps({b"data": Mkdir(tmp_path / "ran")}, protocol))
    with pytest.raises(DataError, match="no part of CIFAR-10"):
        load_data(str(tmp_path))
    assert not (tmp_path / "ran").exists()


def test_lsun_databases_read_as_torchvision_reads_them(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # torchvision leaves a cache there
    images = noise_images(4, (8, 8, 3))
    for root in ("ours", "theirs"):
        for name, part in (("bridge_val", images[:1]), ("tower_val", images[1:3]), ("tower_train", images[3:])):
            (tmp_path / root).mkdir(exist_ok=True)
            with lmdb.open(f"{root}/{name}_lmdb") as database, database.begin(write=True) as change:
                for number, image in enumerate(part):
                    change.put(b"%040x" % number, encoded(image, "WEBP", lossless=True))
    ours = load_data("ours")
    theirs = torchvision.datasets.LSUN("theirs", ["bridge_val", "tower_val"])
    assert ours.images[:].tolist() == [np.asarray(image).tolist() for image, _ in theirs]
    assert ours.names == ("bridge", "tower")
    assert ours.labels.tolist() == [label for _, label in theirs]
    assert np.array_equal(load_data("ours:train").images[:], images[3:])


def test_lsun_without_its_extra_says_how_to_install_it(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "lmdb", None)
    (tmp_path / "data.mdb").touch()
    with pytest.raises(DataError, match=r'needs lmdb. Install it with: pip install "\.\[lsun\]"'):
        load_data(str(tmp_path))
