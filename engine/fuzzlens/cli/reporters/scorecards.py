"""A scorecard on the command line."""

from pathlib import Path
from typing import Any

from fuzzlens.cli import terminal
from fuzzlens.cli.reporters.base import Reporter
from fuzzlens.errors import SettingsError
from fuzzlens.export import junit
from fuzzlens.runs import ScorecardStore
from fuzzlens.scorecards import gate, sentences, summary, wording
from fuzzlens.scorecards.files import export
from fuzzlens.scorecards.results import Results, read_results
from fuzzlens.scorecards.worst_case import WorstCase
from fuzzlens.settings.scorecard import SEVERITIES
from fuzzlens.text import plural


class ScorecardReporter(Reporter):
    store: ScorecardStore
    unit = "image"

    def result(self) -> dict[str, Any]:
        return summary.summarise(self.store)

    def warnings(self) -> list[str]:
        return summary.warnings(self.store)

    def print_result(self) -> None:
        super().print_result()
        results = read_results(self.store)
        if results is None:
            return
        _print_table(results)
        print()
        for sentence in (*sentences.opening(results), *sentences.overall(results, self.store.traffic())):
            print(sentence)
        if worst_case := WorstCase.of(self.store):
            print(f"\nThe worst case. {worst_case.method}")
            terminal.print_table(["ε", worst_case.measure.lower(), "95% interval"], worst_case.table)
        print(f"\nThe pictures are on the Scorecard page, and in `fuzzlens export {self.store.id} scorecard.html`.")

    def checks(self) -> list[junit.GateCheck]:
        return gate.checks(self.store, self.store.settings.min_accuracy)

    def gate_failure(self, limit: int | None) -> str | None:
        if not self.store.settings.min_accuracy:
            return None
        return junit.failure_text(self.checks())

    def export(self, path: Path, verdict: str | None) -> None:
        if verdict:
            raise SettingsError(f"Run {self.store.id} is a scorecard, which has no verdicts. Leave out --verdict.")
        export(self.store, path)
        print(f"Wrote {path}.")


def _print_table(results: Results) -> None:
    setup = results.setup
    print(f"\n{wording.measure_title(setup)} on {plural(results.images, 'image')} at each severity, the worst first:")
    rows = []
    for name, mean in results.means.items():
        figures = [f"{wording.shown(setup, cell.accuracy).value:.1%}" for cell in results.rows[name]]
        rows.append([name, *figures, wording.with_interval(wording.shown(setup, mean))])
    terminal.print_table(["condition", *map(str, SEVERITIES), "mean (95% interval)"], rows)
