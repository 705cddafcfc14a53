"""What a gate has checked, as a message for the terminal, as an assertion for pytest, and as JUnit XML for CI."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal
from xml.etree import ElementTree

_SHOWN_FAILURES = 5
_NOT_IN_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")  # not even when escaped


@dataclass(frozen=True)
class GateCheck:
    """One thing that a gate has looked at, which CI shows as one test.

    Attributes:
        group: the heading that it is listed under, such as `diff.conditions`.
        text: what was measured, in full sentences.
        outcome: `allowed` is a failure within the user's limit, and is shown as a skipped test.
    """

    group: str
    name: str
    text: str
    outcome: Literal["passed", "failed", "allowed"]

    @classmethod
    def of(cls, group: str, name: str, text: str, *, has_failed: bool) -> "GateCheck":
        return cls(group, name, text, "failed" if has_failed else "passed")


def untested(group: str, reason: str) -> list[GateCheck]:
    """The checks of a gate that could test nothing. `reason` follows "because", and ends with advice."""
    return [GateCheck(group, "something was tested", f"Nothing was tested, because {reason}", "failed")]


def failure_text(checks: Sequence[GateCheck]) -> str | None:
    """Why the gate fails, with a line for each of the first failed checks. None if it passes."""
    lines = [check.text for check in checks if check.outcome == "failed"]
    if len(lines) > _SHOWN_FAILURES:
        lines[_SHOWN_FAILURES:] = [f"Of all the checks, {len(lines):,} failed."]
    return "\n".join(lines) or None


def assert_passed(checks: Sequence[GateCheck]) -> None:
    __tracebackhide__ = True  # pytest then points at the user's own line
    if failure := failure_text(checks):
        raise AssertionError(failure)


def to_xml(checks: Sequence[GateCheck]) -> bytes:
    outcomes = [check.outcome for check in checks]
    counts = {
        "tests": str(len(checks)),
        "failures": str(outcomes.count("failed")),
        "errors": "0",
        "skipped": str(outcomes.count("allowed")),
    }
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", counts, name="fuzzlens", time="0")
    for check in checks:
        text = _xml_text(check.text)
        case = ElementTree.SubElement(suite, "testcase", classname=check.group, name=_xml_text(check.name), time="0")
        if check.outcome == "failed":
            ElementTree.SubElement(case, "failure", message=text).text = text
        elif check.outcome == "allowed":
            ElementTree.SubElement(case, "skipped", message=text)
        else:
            ElementTree.SubElement(case, "system-out").text = text
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)


def _xml_text(text: str) -> str:
    return _NOT_IN_XML.sub("\N{REPLACEMENT CHARACTER}", text)
