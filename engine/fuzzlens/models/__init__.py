"""Loading a model, and reading its logits, neurons and gradients.

`loading.ModelSpec` builds a `Network` (`sources`, `hubs`, `checkpoints`) and opens it as a `Classifier`. That combines
the forward pass (`forward`, with `preprocessing` and `outputs`), what `trials` find out about it, its `neurons` and its
`gradients`, and splits a batch that the device has no memory for (`devices.BatchLimit`).
"""

from fuzzlens.models.checkpoints import load_weights
from fuzzlens.models.classifier import Classifier
from fuzzlens.models.forward import Reading
from fuzzlens.models.network import Network
from fuzzlens.models.sources import load_network

__all__ = ["Classifier", "Network", "Reading", "load_network", "load_weights"]
