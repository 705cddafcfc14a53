"""Reading a PyTorch `Dataset` or `DataLoader` into memory. torch is imported only if one is given."""

import sys
from collections.abc import Iterator, Mapping, Sized
from dataclasses import replace
from typing import Any

import numpy as np
from PIL import Image

from fuzzlens.data.image_set import ImageSet
from fuzzlens.errors import DataError, describe
from fuzzlens.records import Fact
from fuzzlens.text import join_truncated

MAX_BYTES = 4 * 10**9  # of the images, at one byte for each value
_IMAGE_KEYS = ("image", "img", "images", "pixel_values", "input", "x")
_LABEL_KEYS = ("label", "labels", "target", "class", "y")
_TOO_LARGE = (
    f"is over the limit of {MAX_BYTES / 1e9:g} GB for images in memory. Give a torch.utils.data.Subset of it, or the "
    "path of its folder, which is read as it is needed."
)


def is_torch_data(value: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.utils.data.Dataset | torch.utils.data.DataLoader)


def read_torch_data(name: str, source: Any) -> ImageSet:
    """The images and labels of a `Dataset` or a `DataLoader`.

    An item is an image, a tuple that starts with an image and its label, or a dict of them. Torch's random generator
    is seeded meanwhile, so a shuffling loader gives the same order every time.
    """
    import torch

    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        try:
            images, labels = _read(name, source)
            is_random = _has_random_items(name, _dataset_of(source))
        except DataError:
            raise
        except Exception as error:
            raise DataError(f"Cannot read {name}, which raised {describe(error)}. Check that you can.") from error

    data = ImageSet.from_arrays(name, np.stack(images), np.array(labels) if labels else None)
    if is_random:
        text = (
            f"{name} gives another picture each time, so training augmentations are being tested too. "
            "Give it with the transform that you validate with."
        )
        data = data.with_account(Fact("Data", text, doubtful=True))
    return _with_class_names(data, _dataset_of(source))


def _read(name: str, source: Any) -> tuple[list[np.ndarray], list[Any]]:
    """Each image as uint8 `[H, W, C]`, and the labels, of which there are none or one for each."""
    images: list[np.ndarray] = []
    labels: list[Any] = []
    for batch_images, batch_labels in _batches(name, source):
        # Each batch is checked as it comes, so normalised tensors are refused at once.
        pixels = ImageSet.from_arrays(name, batch_images).images[:]
        if images and pixels.shape[1:] != images[0].shape:
            raise DataError(
                f"{name} has images of the shapes {images[0].shape} and {pixels.shape[1:]}. Add Resize and CenterCrop "
                "to its transform, and RGB if some are grey, or give the path of its folder."
            )
        count = max(len(images), _expected_count(source, len(pixels)) if not images else 0)
        if count * pixels[0].size > MAX_BYTES:
            raise DataError(f"{name} {_TOO_LARGE}")
        images.extend(pixels)
        labels.extend(batch_labels)
    if not images:
        raise DataError(f"{name} holds no images. Give at least one.")
    return images, labels


def _expected_count(source: Any, batch_size: int) -> int:
    """About how many images there will be; 0 for a stream of unknown length."""
    return len(source) * batch_size if isinstance(_dataset_of(source), Sized) else 0


def _batches(name: str, source: Any) -> Iterator[tuple[np.ndarray, list[Any]]]:
    """A loader's batches, or each item of a data set as a batch of one."""
    from torch.utils.data import DataLoader, IterableDataset

    is_loader = isinstance(source, DataLoader)
    is_batched = is_loader and source.batch_sampler is not None
    is_iterable = is_loader or isinstance(source, IterableDataset)
    for item in source if is_iterable else (source[index] for index in range(len(source))):
        image, label = _image_and_label(name, item)
        images = _as_array(image) if is_batched else _as_array(image)[None]
        if label is None:
            yield images, []
        elif is_batched:
            yield images, list(_as_array(label))
        else:
            yield images, [_as_array(label)]


def _image_and_label(name: str, item: Any) -> tuple[Any, Any]:
    """The label is None if the item has none."""
    if isinstance(item, tuple | list):
        return item[0], item[1] if len(item) > 1 else None
    if not isinstance(item, Mapping):
        return item, None
    image_key = next((key for key in _IMAGE_KEYS if key in item), None)
    if image_key is None:
        raise DataError(
            f"The items of {name} have the keys {join_truncated(list(map(str, item)))}. "
            "Call the image 'image' and the label 'label', or give (image, label) pairs."
        )
    return item[image_key], next((item[key] for key in _LABEL_KEYS if key in item), None)


def _as_array(value: Any) -> np.ndarray:
    if isinstance(value, Image.Image) and value.mode not in ("L", "RGB", "I;16"):
        value = value.convert("RGB")
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        value = value.float() if value.is_floating_point() else value  # NumPy has no bfloat16
    return np.asarray(value)


def _dataset_of(source: Any) -> Any:
    from torch.utils.data import DataLoader

    return source.dataset if isinstance(source, DataLoader) else source


def _has_random_items(name: str, dataset: Any) -> bool:
    """Whether the first image differs between readings. That cannot be seen in a stream."""
    from torch.utils.data import IterableDataset

    if isinstance(dataset, IterableDataset):
        return False
    first, *again = (_as_array(_image_and_label(name, dataset[0])[0]) for _ in range(8))
    return not all(np.array_equal(first, other) for other in again)


def _with_class_names(data: ImageSet, dataset: Any) -> ImageSet:
    """The data with the names that torchvision's data sets keep in `classes`. Those of folders are matched by name."""
    from torch.utils.data import Subset

    while isinstance(dataset, Subset):
        dataset = dataset.dataset
    names = getattr(dataset, "classes", None)
    is_list_of_names = isinstance(names, list | tuple) and all(isinstance(name, str) for name in names)
    if data.labels is None or data.names or not names or not is_list_of_names:
        return data
    if getattr(dataset, "target_transform", None) or data.labels.max() >= len(names):
        return data  # its labels no longer number those names
    if not hasattr(dataset, "samples"):
        return replace(data, class_names=tuple(names))
    return replace(data, names=tuple(names), numbers_its_names=True)
