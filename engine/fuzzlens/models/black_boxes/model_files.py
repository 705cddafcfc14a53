"""The files of an exported model, which go with it to another machine."""

import hashlib
import tempfile
from collections.abc import Sequence
from copy import deepcopy
from pathlib import Path

from fuzzlens.errors import ModelError


class ModelFiles:
    """A model's file, and any `others` that hold its weights, named from its folder.

    When it is pickled it carries their content, and when it is unpickled it writes them to a temporary folder.
    """

    def __init__(self, path: Path, others: Sequence[str] = ()) -> None:
        self._folder = path.absolute().parent
        self._names = [path.name, *others]

    @property
    def path(self) -> Path:
        return self._folder / self._names[0]

    def digest(self) -> str:
        """The file's SHA-256 hash or, for several, the hash of their hashes."""
        digests = []
        for name in self._names:
            try:
                with (self._folder / name).open("rb") as file:
                    digests.append(hashlib.file_digest(file, "sha256").hexdigest())
            except OSError as error:
                raise ModelError(f"Cannot read {self._folder / name}: {error.strerror}. Check the file.") from None
        if len(digests) == 1:
            return digests[0]
        return hashlib.sha256("".join(digests).encode()).hexdigest()

    def copy(self) -> "ModelFiles":
        """The same files in a temporary folder of their own."""
        return deepcopy(self)

    def __getstate__(self) -> dict[str, bytes]:
        return {name: (self._folder / name).read_bytes() for name in self._names}

    def __setstate__(self, contents: dict[str, bytes]) -> None:
        self._temporary = tempfile.TemporaryDirectory(prefix="fuzzlens-model-")  # it is deleted with this object
        self._folder = Path(self._temporary.name)
        self._names = list(contents)
        for name, content in contents.items():
            (self._folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self._folder / name).write_bytes(content)
