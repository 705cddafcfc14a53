from fuzzlens.settings.bundled import CLASSES
from tests.helpers import encoded, write_files

COPIED = list(range(8))
RELABELLED = list(range(8, 23))


def write_folder(folder, images, labels):
    names = CLASSES["cifar10"]
    pairs = enumerate(zip(images, labels, strict=True))
    write_files(folder, {f"{names[label]}/{row:03}.png": encoded(image) for row, (image, label) in pairs})


def number_of(file):
    """The row that an image had before it was written to a folder."""
    return int(file[-7:-4])
