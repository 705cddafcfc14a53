"""What the Audit page shows, as its URL has it: the `view`, a `pair` of class and answer, and a `patch`."""

from dataclasses import dataclass

import streamlit as st

from fuzzlens.audits.records import PatchTest
from fuzzlens.audits.results import AuditResults

VIEWS = {
    "shortcuts": "Shortcuts",
    "mistakes": "Mistakes",
    "labels": "Labels",
    "copies": "Copies",
    "groups": "Groups",
    "colour": "Colour and border",
}


@dataclass(frozen=True)
class AuditAddress:
    view: str
    pair: tuple[int, int] | None
    patch: PatchTest | None

    @classmethod
    def read(cls, results: AuditResults, *, is_active: bool) -> "AuditAddress":
        """With no view in the URL, it puts one there, so that none changes under the reader."""
        asked = st.query_params
        if asked.get("view") not in VIEWS:
            asked["view"] = "shortcuts" if is_active or results.shortcuts else "mistakes"
        pairs = {f"{label}:{answer}": (label, answer) for label, answer in results.confusions}
        patches = {test.key: test for test in results.patches}
        patch = patches.get(asked.get("patch", "")) or next(iter(results.shortcuts), None)
        return cls(asked["view"], pairs.get(asked.get("pair", "")), patch)

    def rows(self, results: AuditResults) -> list[int]:
        """The images that the view lists, through which the inspector moves."""
        if self.view == "labels":
            return [suspect.row for suspect in results.causes.suspects or ()]
        if self.view == "groups":
            return list(dict.fromkeys(row for group in results.causes.groups or () for row in group.rows))
        if self.view == "shortcuts" and self.patch and self.patch.occurrence:
            return self.patch.occurrence.rows
        return results.rows_of(self.pair)


def toggle(parameter: str, value: str) -> None:
    if st.query_params.get(parameter) == value:
        del st.query_params[parameter]
    else:
        st.query_params[parameter] = value
