"""A diff on the command line."""

from pathlib import Path
from typing import Any

from fuzzlens.cli import terminal
from fuzzlens.cli.reporters.base import Reporter
from fuzzlens.diffs import files, gate, summary, tables, wording
from fuzzlens.diffs.results import ALL_CONDITIONS, Part, Results, read_results
from fuzzlens.errors import SettingsError
from fuzzlens.export import junit
from fuzzlens.runs import DiffStore
from fuzzlens.text import plural

_CLASSES = 10


class DiffReporter(Reporter):
    store: DiffStore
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
        print(f"\nOn {plural(results.images, 'image')}, the worst first. All intervals hold together, at 98%.")
        _print_table(results, "condition", {part.subject: part for part in tables.subjects(results)})
        print()
        classes = results.classes(ALL_CONDITIONS)
        _print_table(results, "class", {tables.name(results, part): part for part in classes[:_CLASSES]})
        if len(classes) > _CLASSES:
            print(f"--json has all {len(classes):,} classes.")
        so_far = "" if results.images == results.setup.images else " so far"
        print(f"\nVerdict{so_far}: {results.verdict}. {wording.headline(results)}")
        for sentence in wording.reasons(results):
            print(sentence)
        print(f"\nThe pictures are on the Compare page, and in `fuzzlens export {self.store.id} diff.html`.")

    def checks(self) -> list[junit.GateCheck]:
        return gate.checks(self.store)

    def gate_failure(self, limit: int | None) -> str | None:
        if not self.store.settings.fail_if_worse:
            return None
        return junit.failure_text(self.checks())

    def export(self, path: Path, verdict: str | None) -> None:
        if verdict:
            raise SettingsError(f"Run {self.store.id} is a diff, which has no findings. Leave out --verdict.")
        files.export(self.store, path)
        print(f"Wrote {path}.")


def _print_table(results: Results, heading: str, parts: dict[str, Part]) -> None:
    rows = [[name, *tables.values(results, part), wording.judgement(results, part)] for name, part in parts.items()]
    terminal.print_table([heading, *(title.lower() for title in tables.columns(results)), "clearly"], rows)
