"""The Python file in which an audit's proved marks are taken home, as conditions and as a remedy."""

import base64
import hashlib

from safetensors.numpy import save

from fuzzlens.audits.results import AuditResults
from fuzzlens.errors import RunError
from fuzzlens.paths import home, write_whole

FILE = "shortcut.py"
CONDITION = "pasted_mark"

_SOURCE = '''"""The marks that the audit {run} proved to be shortcuts.

As a condition:      fuzzlens scorecard --condition {file}:{condition} ...
In a training loop:  images = remedy(images), after resizing and before any other augmentation
"""

import numpy as np

import fuzzlens

MARKS = [
{marks}]


def {condition}(image: np.ndarray, rng):
    """The image with a mark that the model took for a class."""
    return MARKS[rng.integers(len(MARKS))].paste(image, rng)


def remedy(images):
    """The images with each mark painted out, and then pasted on some of them by lot, whatever their class."""
    for mark in MARKS:
        images = mark.remedy(images)
    return images
'''


def source_of(results: AuditResults) -> bytes:
    """It holds no text of the user's, so no name can become code."""
    store = results.store
    if not results.shortcuts:
        raise RunError(f"Audit {store.id} has proved no shortcut, so there is no mark to take home.")
    texts = [base64.encodebytes(save(store.constants(f"mark of {test.key}"))).decode() for test in results.shortcuts]
    marks = "".join(f'    fuzzlens.Mark.from_text("""\n{text}"""),\n' for text in texts)
    return _SOURCE.format(run=store.id, file=FILE, condition=CONDITION, marks=marks).encode()


def condition_of(results: AuditResults) -> str:
    """The marks as a condition for another run. Its file lies apart from the audit, which may be deleted first."""
    source = source_of(results)
    file = home() / "shortcuts" / f"shortcut_{hashlib.sha256(source).hexdigest()[:16]}.py"
    if not file.exists():
        write_whole(file, source)
    return f"{file}:{CONDITION}"
