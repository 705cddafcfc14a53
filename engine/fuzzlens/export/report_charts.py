"""The report's two line charts. The template draws them as plain SVG, because the report may hold no script."""

from collections.abc import Sequence
from dataclasses import dataclass

from fuzzlens.presentation.colours import colour
from fuzzlens.records import Progress, Setup

# The size of the plotting area, in the units of the SVG.
WIDTH = 420
HEIGHT = 190
_FINDINGS_COLOUR = "#8C93A8"
_CONFIRMED_COLOUR = "#6A62F2"


@dataclass(frozen=True)
class Line:
    name: str
    colour: str
    points: str  # as an SVG polyline takes them


@dataclass(frozen=True)
class Chart:
    title: str
    top_label: str  # the value at the top of the vertical axis
    lines: list[Line]


def charts(curve: Sequence[Progress], setup: Setup) -> list[Chart]:
    """Coverage and findings against inputs. A run that has tried no input has no charts."""
    if not curve or not curve[-1].inputs:
        return []
    if not setup.cells:
        return [_findings_chart(curve, setup)]
    return [_coverage_chart(curve, setup), _findings_chart(curve, setup)]


def _coverage_chart(curve: Sequence[Progress], setup: Setup) -> Chart:
    """A line for each criterion that is a share."""
    lines = []
    for spelling in setup.cells:
        shares = [point.coverage[spelling] for point in curve]
        lines.append(Line(spelling, colour(spelling), _points(curve, shares, top=1)))
    return Chart("Coverage", "100%", lines)


def _findings_chart(curve: Sequence[Progress], setup: Setup) -> Chart:
    top = max(1, curve[-1].findings)
    findings = [point.findings for point in curve]
    lines = [Line("findings", _FINDINGS_COLOUR, _points(curve, findings, top))]
    if setup.referee:
        confirmed = [point.confirmed for point in curve]
        lines.append(Line("confirmed by the referee", _CONFIRMED_COLOUR, _points(curve, confirmed, top)))
    return Chart("Findings", f"{top:,}", lines)


def _points(curve: Sequence[Progress], values: Sequence[float], top: float) -> str:
    points = []
    for progress, value in zip(curve, values, strict=True):
        x = progress.inputs / curve[-1].inputs * WIDTH
        y = (1 - value / top) * HEIGHT  # in SVG, y grows downwards
        points.append(f"{x:.1f},{y:.1f}")
    return " ".join(points)
