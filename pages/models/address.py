"""The address of the Models page."""

from typing import ClassVar

from pydantic import PositiveInt

from pages.components.subjects import SubjectAddress

MAX_NAME = 80  # characters
_OF_THE_PAIR = ("run", "view", "referee", "train")


class ModelsAddress(SubjectAddress):
    """With a `run`, which is an assessment, the results are that one's. `train` names the model's training images."""

    resets: ClassVar = {"model": _OF_THE_PAIR, "data": _OF_THE_PAIR}

    view: str = ""
    referee: str = ""
    train: str = ""
    add: str = ""  # the kind of entry whose dialog is open
    rename: str = ""  # the folder of what the dialog is about
    delete: str = ""
    page: PositiveInt = 1
