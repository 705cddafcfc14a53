"""The model under test, its neurons and the referee."""

from fuzzlens.models.classifier import Classifier, Reading
from fuzzlens.models.sources import Network, load_network, load_weights

__all__ = ["Classifier", "Network", "Reading", "load_network", "load_weights"]
