"""A file is decoded once, and a camera's at no more than the size that is needed."""

import io
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps
from torchvision import transforms

from benchmarks.condition_samples import bundled_photos
from fuzzlens.data import decoding, folders, load_data
from fuzzlens.data.decoding import Framing
from fuzzlens.errors import DataChangedError
from tests.helpers import write_files

FRAMING = Framing((224, 224, 3), crop=0.875)


def from_a_camera(photo, orientation, size):
    large = np.asarray(Image.fromarray(photo).resize(size, Image.Resampling.BICUBIC))
    grainy = (large + np.random.default_rng(0).integers(-12, 13, large.shape, np.int16)).clip(0, 255)
    tags = Image.Exif()
    tags[ExifTags.Base.Orientation] = orientation
    file = io.BytesIO()
    Image.fromarray(grainy.astype(np.uint8)).save(file, "JPEG", quality=92, exif=tags)
    return file.getvalue()


@pytest.fixture(scope="module")
def camera_files():
    kinds = [(1, (3200, 2400)), (3, (3203, 2401)), (6, (3202, 2400))]
    photos = zip(bundled_photos(), kinds, strict=False)
    return {f"{turn}.jpg": from_a_camera(photo, turn, size) for photo, (turn, size) in photos}


@pytest.fixture
def decoded_sizes(monkeypatch):
    sizes = []
    decode = decoding.decode

    def noting(*arguments):
        image = decode(*arguments)
        sizes.append(min(image.size))
        return image

    folders._decoded.clear()
    monkeypatch.setattr(decoding, "decode", noting)
    return sizes


def test_a_cameras_file_is_decoded_small_and_looks_as_torchvision_frames_it(tmp_path, camera_files, decoded_sizes):
    images = folders.reframe(load_data(write_files(tmp_path / "photos", camera_files)), FRAMING).images[:]
    assert sorted(decoded_sizes) == [600, 1200, 2401]
    frame = transforms.Compose([transforms.Resize(256), transforms.CenterCrop(224)])
    for image, content in zip(images, camera_files.values(), strict=True):
        expected = np.asarray(frame(ImageOps.exif_transpose(Image.open(io.BytesIO(content)))))
        assert np.abs(image.astype(int) - expected).mean() < 0.75


def test_nearest_neighbours_keep_the_grain_of_the_whole_file(tmp_path, camera_files, decoded_sizes):
    data = load_data(write_files(tmp_path / "photos", camera_files))
    folders.reframe(data, Framing((224, 224, 3), interpolation="nearest")).images[:]
    assert sorted(decoded_sizes) == [2400, 2400, 2401]


def test_runs_share_what_is_decoded_and_still_notice_a_changed_file(tmp_path, mnist, decoded_sizes):
    folder = write_files(tmp_path / "digits", {f"{number}.png": mnist.images[number] for number in range(5)})
    first, second = load_data(folder), load_data(folder)
    first.images[:].fill(0)
    assert np.array_equal(second.images[:], mnist.images[:5])
    assert len(decoded_sizes) == 5
    assert folders.reframe(first, Framing((14, 14, 1))).images[:].shape == (5, 14, 14, 1)

    Path(folder, "3.png").write_bytes(Path(folder, "4.png").read_bytes())
    with pytest.raises(DataChangedError, match=r"3\.png has changed"):
        first.images[:]
    assert np.array_equal(load_data(folder).images[3], mnist.images[4])
