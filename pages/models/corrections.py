"""What a user corrects after a health check.

An entry of the library keeps a correction for good. For anything else it is kept as a form's entries are.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from fuzzlens import library
from fuzzlens.settings.data_options import OF_DATA, read_mapping
from pages.components.subjects import Subject, keep_corrections
from pages.models import health_report


def correct(subject: Subject, changes: Mapping[str, Any]) -> None:
    """Keeps changes to the settings that describe a model or its data."""
    of_data = {field: value for field, value in changes.items() if field in OF_DATA}
    of_model = {field: value for field, value in changes.items() if field not in OF_DATA}
    for entry, values in ((_entry(subject, "model"), of_model), (_entry(subject, "data"), of_data)):
        if entry:
            entry.update(**values)
        elif values:
            keep_corrections(subject, values)
    health_report.forget()


def _entry(subject: Subject, kind: library.Kind) -> library.Entry | None:
    """The entry, if it was chosen as it is now, and not as some run had it."""
    return library.find(kind, subject.query[kind])


def follow(subject: Subject, advice: Mapping[str, Any]) -> None:
    """Keeps all that a health check advises."""
    correct(subject, {field: value for field, value in advice.items() if field != "mapping"})
    if "mapping" in advice:
        map_labels(subject, advice["mapping"])


def map_labels(subject: Subject, pairs: Iterable[str]) -> None:
    """Adds pairs such as `cats=0` to the mapping of these images' labels to this model's classes."""
    entry = _entry(subject, "data")
    model = subject.values["model"]
    earlier = entry.mapping(model) if entry else subject.values.get("mapping", ())
    merged = [f"{label}={target}" for label, target in read_mapping([*earlier, *pairs]).items()]
    if entry:
        entry.set_mapping(model, merged)
    else:
        keep_corrections(subject, {"mapping": merged})
    health_report.forget()
