import numpy as np
import pytest
import torch

from fuzzlens.data import ImageSet, load_data, sources
from fuzzlens.errors import DataError
from tests.helpers import noise_images

IMAGES, LABELS = noise_images(5, (6, 7, 1)), np.array([0, 2, 1, 1, 0])


def test_mnist_is_whole(mnist, mnist_train):
    assert (mnist.images.shape, mnist_train.images.shape) == ((10_000, 28, 28, 1), (60_000, 28, 28, 1))
    assert mnist.labels[:5].tolist() == [7, 2, 1, 0, 4]
    assert np.bincount(mnist_train.labels).tolist() == [5923, 6742, 5958, 6131, 5842, 5421, 5918, 6265, 5851, 5949]


@pytest.mark.parametrize(
    "images",
    [
        IMAGES[..., 0],
        IMAGES.transpose(0, 3, 1, 2),
        IMAGES.astype(np.int64),
        IMAGES / 255,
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
        ({"images": IMAGES, "labels": LABELS.astype(str)}, "must be numbers"),
        ({"images": IMAGES, "labels": LABELS.astype(object)}, "numpy.savez"),
        ({"images": IMAGES, "y": LABELS}, "holds images, y"),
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
    monkeypatch.setattr(sources, "MAX_BYTES", 100)
    with pytest.raises(DataError, match="over the limit"):
        load_data(str(path))
    path.write_bytes(path.read_bytes()[:90])
    with pytest.raises(DataError, match="Cannot read"):
        load_data(str(path))
