"""The model under test, its neurons and the referee."""

from fuzzlens.models.checkpoints import load_weights
from fuzzlens.models.classifier import Classifier, Reading
from fuzzlens.models.network import Network
from fuzzlens.models.sources import load_network

__all__ = ["Classifier", "Network", "Reading", "load_network", "load_weights"]
