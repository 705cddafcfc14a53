"""A campaign on the command line."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from fuzzlens import export
from fuzzlens.cli import terminal
from fuzzlens.cli.reporters.base import Position, Reporter
from fuzzlens.presentation import gate, ranking, sentences, summary
from fuzzlens.presentation.advice import advice, warnings
from fuzzlens.records import Finding
from fuzzlens.runs import CampaignStore, Selection, control, weakness_groups
from fuzzlens.text import plural, printable

_PRINTED_WEAKNESSES = 5


class CampaignReporter(Reporter):
    store: CampaignStore

    @property
    def _is_refereed(self) -> bool:
        setup = self.store.setup()
        return bool(setup.referee if setup else self.store.settings.referee_source)

    def summary(self) -> dict[str, Any]:
        return summary.summarise(self.store)

    def warnings(self) -> list[str]:
        return warnings(self.store)

    def notes(self) -> list[str]:
        setup = self.store.setup()
        if setup is None:
            return self.warnings()
        notes = []
        if setup.wrong_seeds:
            notes.append(sentences.wrong_seeds_sentence(setup))
        return notes + advice(self.store, self.store.progress(), setup)

    def print_result(self) -> None:
        store = self.store
        status = control.status(store)
        progress = store.progress()
        setup = store.setup()
        weaknesses = len(weakness_groups.discoveries(store))
        print(f"Run {store.id}: {sentences.outcome_sentence(status, progress, setup, weaknesses)}")
        if setup and weaknesses:
            for weakness in ranking.of_campaign(store, setup, limit=_PRINTED_WEAKNESSES):
                print(f"  {printable(weakness.sentence)}")
            print(f"{sentences.NOT_A_RATE} `fuzzlens scorecard` does.")
        if progress.inputs:
            print(f"{progress.failures:,} raw failures, {progress.invalid:,} invalid inputs, {progress.seconds:.1f} s.")
        if setup:
            terminal.print_coverage(progress.coverage, setup.cells, setup.neurons, store.settings.layers)
        if progress.failures:
            print(f"See them with `fuzzlens`, or save them with `fuzzlens export {store.id} findings.zip`.")

    def position(self) -> Position:
        progress = self.store.progress()
        share = summary.share_spent(self.store.settings, progress)
        found = sentences.headline(progress, self._is_refereed)
        return Position("Fuzzing", share, f"{progress.inputs:,} inputs, {found}")

    def gate_failure(self, limit: int | None) -> str | None:
        if limit is None:
            return None
        return gate.gate_failure(self.store, limit)

    def export(self, path: Path, verdict: str | None) -> None:
        selection = Selection(verdicts=[verdict]) if verdict else Selection()
        with terminal.progress_bar() as bar:
            counter = _ExportCounter(bar, total=self.store.findings.count(selection))
            export.export(self.store, path, selection, counter.track)
        if path.suffix.lower() == ".html":
            print(f"Wrote a report to {path}.")
        else:
            print(f"Wrote {plural(counter.done, 'finding')} to {path}.")


class _ExportCounter:
    """Counts findings as they are written, and moves the bar."""

    _FINDINGS_PER_UPDATE = 500

    def __init__(self, bar: terminal.Bar, total: int) -> None:
        self._bar = bar
        self._total = max(total, 1)
        self.done = 0

    def track(self, findings: Iterable[Finding]) -> Iterator[Finding]:
        for finding in findings:
            if self.done % self._FINDINGS_PER_UPDATE == 0:
                self._bar("Exporting", self.done / self._total)
            self.done += 1
            yield finding
