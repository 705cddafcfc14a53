"""The store of an audit. It holds a small copy of every image, so its pages need neither the model nor the data."""

import io
import json
import sqlite3
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from PIL import Image
from pydantic import TypeAdapter
from safetensors.numpy import save

from fuzzlens.audits.records import Causes, PatchTest
from fuzzlens.audits.settings import AuditSettings
from fuzzlens.pictures import is_photograph, to_png
from fuzzlens.records import Arrays, RunState
from fuzzlens.runs.database import transaction
from fuzzlens.runs.store import Store, load_arrays, put_meta, put_progress, put_status

_PICTURE_SIDE = 224
_JPEG_QUALITY = 92
_CAUSES = TypeAdapter(Causes)
_TESTS = TypeAdapter(list[PatchTest])


@dataclass(frozen=True, kw_only=True)
class AuditSetup:
    """What an audit knows before it reads an image.

    Attributes:
        fair, all_images: how many of the audited images were drawn evenly, and from how many.
        fill: what suits these images behind a warp.
        has_training: whether training images were given.
        output: the settings with which the model's output was read.
    """

    device: str
    image_shape: tuple[int, int, int]
    classes: int
    class_names: list[str]
    is_labelled: bool
    fill: str
    fair: int
    all_images: int
    has_training: bool
    has_referee: bool
    can_be_trained: bool
    output: dict[str, str]


def packed(pictures: Arrays) -> Arrays:
    """The arrays with each uint8 image, or each of a batch of them, as the bytes of a small file."""
    arrays = {}
    for name, array in pictures.items():
        if array.ndim < 3:
            arrays[name] = np.ascontiguousarray(array)
            continue
        for number, image in enumerate(array.reshape(-1, *array.shape[-3:])):
            arrays[f"{name}/{number:03}"] = np.frombuffer(_encoded(image), np.uint8)
    return arrays


def _encoded(image: np.ndarray) -> bytes:
    if not is_photograph(image.shape):
        return to_png(image)
    picture = Image.fromarray(image.squeeze(2) if image.shape[2] == 1 else image)
    picture.thumbnail((_PICTURE_SIDE, _PICTURE_SIDE))
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=_JPEG_QUALITY, subsampling=0)
    return file.getvalue()


def _unpacked(arrays: Arrays) -> dict[str, Any]:
    pictures: dict[str, Any] = {}
    for key, array in sorted(arrays.items()):
        name, _, number = key.partition("/")
        if number:
            pictures.setdefault(name, []).append(np.atleast_3d(np.asarray(Image.open(io.BytesIO(array.tobytes())))))
        else:
            pictures[name] = array
    return pictures


class AuditStore(Store):
    """A progress row's `step` is the number of stages that are done. Each is stored whole, or not at all."""

    kind = "audit"
    settings_class = AuditSettings
    settings: AuditSettings
    is_evidence = True
    python_opener = "open_audit"
    unit = "stage"

    def setup(self) -> AuditSetup | None:
        plain = self.meta("setup")
        return AuditSetup(**plain | {"image_shape": tuple(plain["image_shape"])}) if plain else None

    def causes(self) -> Causes:
        return _CAUSES.validate_python(self.meta("causes") or {"patches": []})

    def pictures(self, name: str) -> dict[str, Any]:
        """What was `packed` under a name, with a list of images for each image or batch."""
        return _unpacked(self.constants(name))

    def images(self, rows: Iterable[int], *, of_training: bool = False) -> list[np.ndarray]:
        """The stored copies of some images. That of a photograph is compressed, and at most 224 pixels wide."""
        query = "SELECT safetensors FROM constants WHERE name = ?"
        with transaction(self.folder) as db:
            blobs = [db.execute(query, (image_name(row, of_training),)).fetchone()[0] for row in rows]
        return [_unpacked(load_arrays(blob))["image"][0] for blob in blobs]

    def commit(
        self,
        setup: AuditSetup,
        causes: Causes,
        constants: Mapping[str, Arrays],
        point: dict[str, Any],
        state: RunState,
        reason: str,
        **meta: Any,
    ) -> None:
        blobs = [(name, save(arrays)) for name, arrays in constants.items()]
        with transaction(self.folder, write=True) as db:
            db.executemany("REPLACE INTO constants (name, safetensors) VALUES (?, ?)", blobs)
            put_meta(db, setup=asdict(setup), causes=_CAUSES.dump_python(causes, mode="json"), **meta)
            put_progress(db, [point], state={})
            put_status(db, state, reason)

    # What a person adds

    def suspicions(self) -> list[PatchTest]:
        """The tests of the boxes that a person drew, the oldest first."""
        return _TESTS.validate_python(self.meta("suspicions") or [])

    def add_suspicion(self, test: PatchTest, constants: Mapping[str, Arrays]) -> None:
        blobs = [(name, save(arrays)) for name, arrays in constants.items()]
        (plain,) = _TESTS.dump_python([test], mode="json")
        with transaction(self.folder, write=True) as db:
            db.executemany("REPLACE INTO constants (name, safetensors) VALUES (?, ?)", blobs)
            others = [other for other in _list_in(db, "suspicions") if other["key"] != test.key]
            put_meta(db, suspicions=[*others, plain])

    def settled_labels(self) -> dict[int, int]:
        """The class that a person has given to each of some rows. It may be the label that the image has."""
        return dict(self.meta("settled") or [])

    def settle(self, row: int, label: int) -> None:
        with transaction(self.folder, write=True) as db:
            put_meta(db, settled=[*_list_in(db, "settled"), [row, label]])

    def unsettle_last(self) -> int | None:
        """Take back the last `settle`, and return its row."""
        with transaction(self.folder, write=True) as db:
            settled = _list_in(db, "settled")
            put_meta(db, settled=settled[:-1])
        return settled[-1][0] if settled else None


def image_name(row: int, of_training: bool = False) -> str:
    return f"{'training ' if of_training else ''}image {row}"


def _list_in(db: sqlite3.Connection, key: str) -> list[Any]:
    row = db.execute("SELECT json FROM meta WHERE key = ?", (key,)).fetchone()
    return json.loads(row[0]) if row else []
