import numpy as np
import pytest
from PIL import Image

from fuzzlens.data.decoding import CROP_MODES, Framing
from tests.helpers import noise_images


@pytest.mark.parametrize("mode", CROP_MODES)
@pytest.mark.parametrize("crop", [1.0, 0.875])
@pytest.mark.parametrize("size", [(90, 61), (47, 120), (20, 23), (70, 66)])
def test_each_mode_gives_what_timm_gives(mode, crop, size):
    from timm.data import create_transform

    image = Image.fromarray(noise_images(1, (9, 9, 3))[0]).resize(size, Image.Resampling.BICUBIC)
    transform = create_transform(32, crop_pct=crop, crop_mode=mode, interpolation="bicubic", normalize=False)
    theirs = transform(image).permute(1, 2, 0).numpy()
    ours = Framing((32, 32, 3), crop, "bicubic", mode).apply(image)
    assert np.abs(ours - theirs.astype(int)).max() <= 1


def test_a_border_has_the_colour_that_it_is_given():
    framed = Framing((4, 4, 1), mode="border", fill=(128, 128, 128)).apply(Image.new("L", (8, 4), 7))
    assert framed[:, 0, 0].tolist() == [128, 7, 7, 128]


def test_the_mode_is_part_of_a_hash_and_the_default_is_spelt_as_stored_runs_have_it():
    fingerprints = [Framing((8, 8, 3), 0.875, "bicubic", mode).fingerprint for mode in CROP_MODES]
    assert fingerprints[0] == "Framing(shape=(8, 8, 3), crop=0.875, interpolation='bicubic')"
    assert len(set(fingerprints)) == len(CROP_MODES)


def test_an_unknown_mode_is_refused():
    with pytest.raises(ValueError, match="no crop mode"):
        Framing((8, 8, 3), mode="centre")
