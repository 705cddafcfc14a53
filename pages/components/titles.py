"""What the forms call each setting, which is also how a page's advice names it."""

from typing import Any

from fuzzlens.diffs.settings import NEW
from fuzzlens.messages import Message

CHECKPOINT = {"weights": "Checkpoint", "weights_entry": "Checkpoint entry", "classes": "Class names"}
PREPROCESSING = {
    "size": "Image size",
    "crop": "Crop",
    "interpolation": "Interpolation",
    "normalise": "Normalisation",
    "channels": "Channel order",
}
OUTPUT = {"output": "Output", "output_kind": "Kind of output"}
REFEREE = {
    "referee_weights": "Referee's checkpoint",
    "referee_weights_entry": "Referee's entry",
    "referee_size": "Referee's size",
    "referee_normalise": "Referee's normalisation",
    "referee_channels": "Referee's channels",
    "referee_output": "Referee's output",
}
LABELS = {
    "split": "Split",
    "labels_table": "Labels table",
    "file_column": "File column",
    "label_column": "Label column",
    "first_label": "First label",
}
LEARNING = {"referee_data": "Referee data", "referee_images": "Referee's images", "referee_backbone": "Backbone"}
TITLES = CHECKPOINT | PREPROCESSING | OUTPUT | REFEREE | LABELS
_IN_ADVICE = TITLES | LEARNING | {"mapping": "Label mapping", "only_layers": "Only these layers"}


def naming_fields(text: Any) -> Any:
    """A message of the engine's with the title of each field that it advises. Anything else is returned as it is."""
    return text.naming(_field_with_value) if isinstance(text, Message) else text


def _field_with_value(field: str, value: str) -> str:
    own = field.removeprefix(NEW)
    title = _IN_ADVICE.get(own) or own.replace("_", " ").capitalize()
    if own != field:
        title = f"New {title.lower()}"
    return f"“{title}”: {value}" if value else f"“{title}”"
