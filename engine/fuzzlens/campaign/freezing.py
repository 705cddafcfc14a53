"""Making a suite of a campaign's findings."""

import io
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import numpy as np

from fuzzlens import library
from fuzzlens.campaign.lineages import lineage_text
from fuzzlens.campaign.selection import EVERYTHING, Selection
from fuzzlens.campaign.store import CampaignStore
from fuzzlens.data.labels import NO_LABELS
from fuzzlens.errors import RunError, SettingsError
from fuzzlens.records import NO_SEED, VERDICTS, Finding
from fuzzlens.runs import control
from fuzzlens.runs.saving import saving
from fuzzlens.suites.file import Suite, write_suite
from fuzzlens.suites.manifest import FORMAT, MAX_CASES, MAX_SIDE, OF_FEEDING, VERSION, Case, Manifest, SuiteOrigin
from fuzzlens.text import plural, printable


def without_doubtful(selection: Selection) -> Selection:
    """The findings that a suite takes. A doubtful one may no longer show its label, so it must be asked for by name."""
    if selection.verdicts:
        return selection
    return replace(selection, verdicts=[verdict for verdict in VERDICTS if verdict != "doubtful"])


def freeze(store: CampaignStore, selection: Selection = EVERYTHING) -> Suite:
    """A suite of the selected findings, whose pictures are still in the run."""
    setup = store.require_setup()
    control.require_unspoilt(store)
    selection = replace(without_doubtful(selection), order="oldest")
    count = store.findings.count(selection)
    if count > MAX_CASES:
        raise SettingsError(
            f"Run {store.id} has {count:,} such findings, and a suite holds at most {MAX_CASES:,}. "
            "Filter them in the Gallery, and export from there."
        )
    height, width, channels = setup.image_shape
    if max(height, width) > MAX_SIDE:
        raise SettingsError(
            f"The images of run {store.id} are {height}×{width}, and a suite's are at most {MAX_SIDE} pixels a side. "
            "Export them as a .zip."
        )
    classes = [printable(setup.class_name(number)) for number in range(setup.classes)]
    settings = store.settings
    facts = [fact for fact in store.tested() if not fact.about]
    manifest = Manifest(
        format=FORMAT,
        version=VERSION,
        origin=SuiteOrigin(
            run=store.id,
            model=printable(library.title(store.subject, with_folder=False)),
            data=printable(library.title(settings.data)),
            model_settings={key: getattr(settings, key) for key in OF_FEEDING if getattr(settings, key)},
            fuzzlens=version("fuzzlens"),
            weights=setup.hashes["model"],
            resized_to=setup.resized_to,
        ),
        classes=classes,
        image_shape=(height, width, 1 if channels == 1 else 3),
        is_labelled=NO_LABELS not in store.setup_warnings(),
        is_framed=any(fact.topic == "Resizing" for fact in facts),  # only image files have that fact
        cases=[_case(finding, classes) for finding in store.findings.select(selection)],
    )
    return Suite(f"run {store.id}", manifest, _StoredPictures(store))


def _case(finding: Finding, classes: list[str]) -> Case:
    return Case(
        id=finding.id,
        seed=None if finding.seed_id == NO_SEED else finding.seed_id,
        label=classes[finding.label],
        mistaken_for=classes[finding.prediction],
        verdict=finding.verdict,
        needs=list(finding.needs),
        cause=finding.cause,
        severity=finding.severity,
        lineage=lineage_text(finding.lineage),
    )


class _StoredPictures:
    def __init__(self, store: CampaignStore) -> None:
        self._store = store
        self._findings = store.findings

    def of_case(self, case: Case) -> np.ndarray:
        finding = self._findings.get(case.id)
        assert finding is not None  # a finding is never removed
        return finding.image

    def of_seed(self, case: Case) -> np.ndarray:
        assert case.seed is not None
        return self._store.seed(case.seed).image


def to_bytes(store: CampaignStore, selection: Selection) -> bytes:
    """A suite's file, for a download."""
    buffer = io.BytesIO()
    write_suite(freeze(store, selection), buffer)
    return buffer.getvalue()


def export(store: CampaignStore, path: Path, selection: Selection = EVERYTHING) -> str:
    """Save a suite, and say in a sentence or two what it holds."""
    suite = freeze(store, selection)
    cases = len(suite.manifest.cases)
    left_out = store.findings.count(selection) - cases
    doubts = f" It leaves out {plural(left_out, 'doubtful finding')}." if left_out > 0 else ""
    if not cases:
        raise RunError(
            f"The suite of run {store.id} would be empty, and so could test nothing.{doubts} Fuzz for longer."
        )
    with saving(path) as file:
        write_suite(suite, file)
    return f"Wrote a suite of {plural(cases, 'case')} to {path}.{doubts}"
