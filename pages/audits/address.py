"""The address of the Audit page."""

from typing import ClassVar

from fuzzlens.audits.records import PatchTest
from fuzzlens.audits.results import AuditResults
from pages.components.image_inspector import ImageAddress

VIEWS = {
    "shortcuts": "Shortcuts",
    "mistakes": "Mistakes",
    "labels": "Labels",
    "copies": "Copies",
    "groups": "Groups",
    "colour": "Colour and border",
}


class AuditAddress(ImageAddress):
    """One `view` of an audit, with a `pair` of class and answer or a `patch` chosen; or the form for a new audit."""

    resets: ClassVar = dict.fromkeys(("view", "pair"), ("page", "image"))

    view: str = ""
    pair: str = ""
    patch: str = ""

    def chosen_pair(self, results: AuditResults) -> tuple[int, int] | None:
        return {f"{label}:{answer}": (label, answer) for label, answer in results.confusions}.get(self.pair)

    def chosen_patch(self, results: AuditResults) -> PatchTest | None:
        return {test.key: test for test in results.patches}.get(self.patch) or next(iter(results.shortcuts), None)

    def rows(self, results: AuditResults) -> list[int]:
        """The images that the view lists, through which the inspector moves."""
        if self.view == "labels":
            return [suspect.row for suspect in results.causes.suspects or ()]
        if self.view == "groups":
            return list(dict.fromkeys(row for group in results.causes.groups or () for row in group.rows))
        if self.view == "shortcuts" and (patch := self.chosen_patch(results)) and patch.occurrence:
            return patch.occurrence.rows
        return results.rows_of(self.chosen_pair(results))
