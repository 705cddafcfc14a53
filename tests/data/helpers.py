import numpy as np

RAMP = np.arange(48, dtype=np.uint8).reshape(6, 8) * 5


def labels_of(data):
    """Each image's label, as the word that its folder or table gave."""
    return [data.names[number] for number in data.labels]
