"""A study on the command line. Its analysis is imported on use, so that listing runs does not wait for SciPy."""

from pathlib import Path
from typing import Any

from fuzzlens.cli import terminal
from fuzzlens.cli.reporters.base import Reporter
from fuzzlens.export import export_rows
from fuzzlens.runs import StudyStore
from fuzzlens.text import plural

_PRINTED_MEASURES = ("confirmed", "coverage")


class StudyReporter(Reporter):
    store: StudyStore
    unit = "cell"

    def result(self) -> dict[str, Any]:
        from fuzzlens.study import analysis, tables

        return self.summary() | tables.everything(analysis.Study.of(self.store))

    def print_result(self) -> None:
        from fuzzlens.study import analysis, measures, tables, verdicts

        super().print_result()
        study = analysis.Study.of(self.store)
        if not study.results:
            return
        first_measure = next(iter(study.measures))
        for key in dict.fromkeys([first_measure, *_PRINTED_MEASURES]):
            measured = analysis.Analysis(study, measures.MEASURES[key])
            print(f"\n{measured.title}, mean ± 95% interval, and the test against the same strategy without coverage:")
            header, rows = tables.grid(measured)
            terminal.print_table(header, rows, left=2)
            for strategy, sentences in verdicts.verdicts(measured).items():
                print(f"{strategy}. {' '.join(sentences)}")
        print(f"\nEvery measure is on the Compare page, and in `fuzzlens export {self.store.id} study.csv`.")

    def export(self, path: Path, verdict: str | None) -> None:
        from fuzzlens.study import analysis, tables

        rows = tables.cell_rows(analysis.Study.of(self.store))
        export_rows(rows, path)
        print(f"Wrote {plural(len(rows), 'cell')} to {path}.")
