"""A grid of findings, in which a click opens one in the inspector."""

from collections.abc import Iterable

from fuzzlens import library
from fuzzlens.pictures import is_photograph
from fuzzlens.records import Finding, Setup
from pages.campaign.address import FindingAddress
from pages.components.image_grid import GridTile, image_grid
from pages.components.messages import as_text
from pages.components.pictures import answer_caption

_REVIEW_MARKS = {"confirmed": "✓ ", "doubtful": "✗ "}
_VERDICT_MARKS = {"doubtful": "? ", "waiting": "… "}
_WIDENING_FOR_NAMES = 1.2


def finding_grid(
    address: FindingAddress,
    findings: Iterable[Finding],
    setup: Setup,
    *,
    key: str,
    tile_width: int,
    arriving: bool = False,
    with_causes: bool = False,
) -> None:
    """The arguments are those of `image_grid`."""
    if setup.class_names or is_photograph(setup.image_shape):
        tile_width = round(tile_width * _WIDENING_FOR_NAMES)
    tiles = [
        GridTile(
            finding.id,
            finding.image,
            _caption(finding, setup, with_cause=with_causes),
            _description(finding, setup),
            finding.verdict,
        )
        for finding in findings
    ]
    clicked = image_grid(tiles, setup.image_shape, key=key, tile_width=tile_width, arriving=arriving)
    if clicked is not None:
        address.go(finding=clicked)


def caption_legend(setup: Setup) -> str:
    """A sentence of Markdown on how to read the tiles' captions."""
    if not setup.peers:
        return "Captions read true → predicted."
    peers = ", ".join(map(library.title, setup.peers))
    return f"Captions read true → predicted; below, the answers of {as_text(peers)}."


def _description(finding: Finding, setup: Setup) -> str:
    text = f"Finding {finding.id}: {setup.class_name(finding.label)} read as {setup.class_name(finding.prediction)}"
    if setup.seeds:
        text += f" under {finding.cause}"
    text += f", {finding.verdict}"
    if finding.review:
        text += " by you"
    for peer, answer in zip(setup.peers, finding.peer_predictions, strict=True):
        text += f"; {library.title(peer)} says {setup.class_name(answer)}"
    return text


def _caption(finding: Finding, setup: Setup, *, with_cause: bool) -> str:
    text = _mark(finding) + answer_caption(finding.label, finding.prediction, setup.class_names)
    if with_cause:
        text += "\n" + " + ".join(finding.needs).replace("_", " ")
    if finding.peer_predictions:
        text += f"\npeers {', '.join(map(setup.class_name, finding.peer_predictions))}"
    return text


def _mark(finding: Finding) -> str:
    if finding.review:
        return _REVIEW_MARKS[finding.review]
    return _VERDICT_MARKS.get(finding.verdict, "")
