"""The survey: a search for as many different weaknesses as it can find, and for the mildest examples of each."""

from fuzzlens.strategies.survey.strategy import Survey

__all__ = ["Survey"]
