"""A generator's training and a repair on the command line."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

from fuzzlens.cli import terminal
from fuzzlens.cli.reporters.base import Reporter
from fuzzlens.export import export_product
from fuzzlens.presentation import job_summary
from fuzzlens.presentation.command import to_command
from fuzzlens.repair import wording
from fuzzlens.repair.report import is_of_weakness
from fuzzlens.runs import GeneratorStore, RepairStore, TrainingStore
from fuzzlens.settings.files import fuzzgan_settings


class TrainingReporter(Reporter, ABC):
    store: TrainingStore

    def summary(self) -> dict[str, Any]:
        return job_summary.summarise(self.store)

    def warnings(self) -> list[str]:
        return job_summary.warnings(self.store)

    def print_result(self) -> None:
        super().print_result()
        report = self.store.meta("report")
        if report is not None:
            self.print_report(report)

    @abstractmethod
    def print_report(self, report: dict[str, Any]) -> None:
        """Print the final figures of a finished run."""

    def export(self, path: Path, verdict: str | None) -> None:
        export_product(self.store, path)
        print(f"Wrote {path}.")


class GeneratorReporter(TrainingReporter):
    store: GeneratorStore

    def print_result(self) -> None:
        super().print_result()
        if self.store.product.exists():
            if self.store.meta("report") is None:
                print("Its generator so far is kept.")
            campaign = fuzzgan_settings(self.store.id, self.store.settings)
            print(f"Use it with: {to_command(campaign)}")

    def print_report(self, report: dict[str, Any]) -> None:
        print(", ".join(f"{name}: {text}" for name, text in job_summary.vitals_texts(report).items()))


class RepairReporter(TrainingReporter):
    store: RepairStore

    def print_report(self, report: dict[str, Any]) -> None:
        if is_of_weakness(report):
            self._print_weakness_report(report)
        else:
            rows = job_summary.repair_rows(report, self.store.settings.fresh_inputs)
            terminal.print_table(("", *job_summary.REPAIR_COLUMNS), rows)
            print(job_summary.repair_verdict(report))
        print(f"The repaired weights, for --weights, are in {self.store.product}")

    def _print_weakness_report(self, report: dict[str, Any]) -> None:
        untrained = [(f"  {title}", *cells) for title, *cells in wording.condition_rows(report, "untrained")]
        terminal.print_table(wording.HEADER, [*wording.main_rows(report), *untrained])
        print(wording.footnote(report), end="\n\n")
        print("To use the same remedy in your own training:", wording.take_home(report), sep="\n\n", end="\n\n")
        print(wording.headline(report), *wording.sentences(report), sep="\n")
