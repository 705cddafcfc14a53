"""PyTorch's Dataset and DataLoader as data."""

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, Dataset, IterableDataset, Subset, TensorDataset
from torchvision import transforms
from torchvision.datasets import ImageFolder

import fuzzlens
from fuzzlens.data.torch_datasets import read_torch_data
from fuzzlens.errors import DataError, SettingsError
from tests.helpers import digit_folders, noise_images, pixels, write_files

IMAGES = noise_images(10, (5, 7, 3))
LABELS = np.arange(10) % 3
TENSORS = TensorDataset(pixels(IMAGES), torch.tensor(LABELS))


class Items(Dataset):
    def __init__(self, item, count=10):
        self._item = item
        self._count = count

    def __len__(self):
        return self._count

    def __getitem__(self, index):
        return self._item(index)


class Stream(IterableDataset):
    def __iter__(self):
        return iter(TENSORS)


@pytest.mark.parametrize(
    "source",
    [
        TENSORS,
        DataLoader(TENSORS, batch_size=4),
        DataLoader(TENSORS, batch_size=None),
        DataLoader(Stream(), batch_size=3),
        Items(lambda index: (IMAGES[index], int(LABELS[index]), "a path")),
        Items(lambda index: (IMAGES[index], np.eye(3)[LABELS[index]])),
        DataLoader(Items(lambda index: {"pixel_values": TENSORS[index][0], "label": LABELS[index]}), batch_size=4),
    ],
)
def test_each_usual_kind_gives_the_same_images_and_labels(source):
    data = read_torch_data("python:data", source)
    assert np.array_equal(data.images, IMAGES)
    assert np.array_equal(data.labels, LABELS)


def test_images_alone_are_unlabelled_and_words_are_names():
    assert read_torch_data("data", Items(lambda index: IMAGES[index])).labels is None
    words = DataLoader(Items(lambda index: (IMAGES[index], "abc"[LABELS[index]])), batch_size=4)
    assert read_torch_data("data", words).names == ("a", "b", "c")


def test_a_shuffling_loader_is_read_alike_each_time_so_that_a_run_can_resume():
    loader = DataLoader(TENSORS, batch_size=4, shuffle=True)
    first = read_torch_data("data", loader).digest
    torch.rand(3)
    assert read_torch_data("data", loader).digest == first


def test_an_image_folder_is_matched_by_name_as_its_path_is(tmp_path, mnist):
    names = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
    folder = digit_folders(tmp_path / "digits", mnist, count=100, name=names.__getitem__)
    for source in (ImageFolder(folder), Subset(ImageFolder(folder, transforms.ToTensor()), range(60))):
        assert fuzzlens.scorecard("lenet5", source, classes=names, conditions="fog").clean > 0.95


def test_an_image_folders_own_numbers_stand_for_a_model_with_no_names(tmp_path, mnist):
    folder = digit_folders(tmp_path / "digits", mnist, count=100, name="abcdefghij".__getitem__)
    card = fuzzlens.scorecard("lenet5", ImageFolder(folder), conditions="translate")
    assert card.clean > 0.95
    assert set(card.classes("translate", 5).name) <= set("abcdefghij")


def test_a_training_transform_is_a_warning():
    noisy = Items(lambda index: (TENSORS[index][0] * torch.rand(()), 0))
    assert [fact.doubtful for fact in read_torch_data("data", noisy).facts if "augment" in fact.text] == [True]
    assert not any(fact.doubtful for fact in read_torch_data("data", TENSORS).facts)


def test_what_cannot_be_tested_is_refused_at_once(tmp_path):
    read = []

    def large(index):
        read.append(index)
        return np.zeros((1000, 1000, 3), np.uint8), 0

    sizes = write_files(tmp_path / "sizes", {"a/1.png": IMAGES[0], "b/2.png": IMAGES[1][:4]})
    causes = {
        Items(lambda index: (2 * TENSORS[index][0] - 1, 0)): "They look normalised.*--normalise",
        ImageFolder(sizes): "Add Resize",
        Items(large, count=2000): "over the limit of 4 GB",
        Items(lambda index: {"photo": IMAGES[index]}): "have the keys photo",
        Items(lambda index: 1 / 0): "raised ZeroDivisionError",
        Items(large, count=0): "holds no images",
    }
    for source, words in causes.items():
        with pytest.raises(DataError, match=words):
            read_torch_data("data", source)
    assert read == [0]
    with pytest.raises(SettingsError, match="brings its own labels"):
        fuzzlens.scorecard("lenet5", TENSORS, LABELS)
