"""Loading a model, and reading its logits, neurons and gradients.

`loading.ModelSpec` builds a `Network` (`sources`, `hubs`, `checkpoints`, `black_boxes`) and opens it as a `Classifier`.
That combines the forward pass (`forward`, with `preprocessing` and `outputs`), what `trials` find out about it, and any
`neurons` and `gradients` that it has. It splits a batch that the device has no memory for (`devices.BatchLimit`).
"""

from fuzzlens.models.classifier import Classifier
from fuzzlens.models.forward import Reading
from fuzzlens.models.network import Network
from fuzzlens.models.sources import load_network

__all__ = ["Classifier", "Network", "Reading", "load_network"]
