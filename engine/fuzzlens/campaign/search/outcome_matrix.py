"""A batch's results as one float matrix with a row for each image, which leaves the device in one transfer."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fuzzlens.oracle import Judgement
from fuzzlens.strategies import Outcome

# The fields of an `Outcome`, in the order of their columns, with the type that each has on the host.
_FIELDS: dict[str, type] = {
    "valid": bool,
    "counted": bool,
    "failed": bool,
    "non_finite": bool,
    "prediction": np.int64,
    "margin": np.float32,
    "gain": np.float32,
    "place": np.float32,
    "logits": np.float32,
    "answers": np.int64,
}


def pack(
    judgement: Judgement,
    *,
    counted: Tensor,
    gain: Tensor,
    place: Tensor,
    logits: Tensor,
    peer_predictions: Sequence[Tensor],
) -> Tensor:
    """The matrix, on the device. The arguments have the shapes of `Outcome`'s fields."""
    answers = torch.stack(list(peer_predictions), dim=1) if peer_predictions else logits[:, :0]
    fields = {**vars(judgement), "counted": counted, "gain": gain, "place": place, "logits": logits, "answers": answers}
    return torch.column_stack([fields[name].float() for name in _FIELDS])


def unpack(matrix: Tensor, classes: int) -> Outcome:
    """The outcome that `pack` was given, on the host. This waits for the device."""
    remaining = matrix.cpu().numpy()
    widths = {"place": 2, "logits": classes, "answers": None}  # the peers' answers take all that is left
    fields: dict[str, Any] = {}
    for name, dtype in _FIELDS.items():
        values = remaining[:, : widths.get(name, 1)]
        remaining = remaining[:, values.shape[1] :]
        if name not in widths:
            values = values[:, 0]
        fields[name] = values.astype(dtype, copy=False)
    return Outcome(**fields)
