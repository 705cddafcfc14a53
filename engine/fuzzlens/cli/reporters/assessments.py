"""An assessment on the command line."""

import sys
from pathlib import Path
from typing import Any

from fuzzlens.assessments import progress, report, results
from fuzzlens.assessments.next_steps import next_steps
from fuzzlens.cli.reporters.base import Position, Reporter
from fuzzlens.errors import SettingsError
from fuzzlens.presentation import summary
from fuzzlens.runs import AssessmentStore, Store
from fuzzlens.scorecards import sentences
from fuzzlens.scorecards import summary as scorecard_summary
from fuzzlens.scorecards.results import read_results

_WEAKNESSES = 5
_SECONDS_FOR_A_RANKING = 20


class AssessmentReporter(Reporter):
    store: AssessmentStore
    unit = "stage"

    def __init__(self, store: Store) -> None:
        super().__init__(store)
        self._has_printed_accuracy = False
        self._has_printed_ranking = False

    def result(self) -> dict[str, Any]:
        assessment = results.read_assessment(self.store, _WEAKNESSES)
        scorecard = self.store.scorecard()
        survey = self.store.survey()
        steps = next_steps(assessment) if assessment else []
        return {
            **self.summary(),
            "checks": [vars(check) for check in assessment.setup.checks] if assessment else [],
            "scorecard": scorecard_summary.summarise(scorecard) if scorecard else None,
            "survey": summary.summarise(survey) if survey else None,
            "next_steps": [{"title": step.title, "text": step.text, "command": step.command} for step in steps],
        }

    def warnings(self) -> list[str]:
        return results.warnings(self.store)

    def current_position(self) -> Position:
        self._print_early_results()
        sentence, share = progress.position(self.store)
        stage, _, detail = sentence.partition(". ")
        return Position(stage, share, detail)

    def _print_early_results(self) -> None:
        """The end may be minutes away, so the clean accuracy and a rough ranking are printed once they are known."""
        setup = self.store.setup()
        if setup and not self._has_printed_accuracy:
            self._has_printed_accuracy = True
            print(setup.checks[0].sentence, file=sys.stderr)
        scorecard = self.store.scorecard()
        if scorecard is None or self._has_printed_ranking:
            return
        if scorecard.last_point().get("seconds", 0) >= _SECONDS_FOR_A_RANKING and (so_far := read_results(scorecard)):
            self._has_printed_ranking = True
            print(sentences.rough_ranking(so_far), file=sys.stderr)

    def print_result(self) -> None:
        super().print_result()
        assessment = results.read_assessment(self.store, _WEAKNESSES)
        if assessment is None:
            return
        print("\nHow often does it fail?")
        for sentence in assessment.how_often:
            print(f"  {sentence}")
        print(f"\nWhere does it break?\n  {assessment.where}")
        for weakness in assessment.survey.first if assessment.survey else []:
            print(f"  - {weakness.sentence}")
        if steps := next_steps(assessment):
            print("\nWhat next?")
            for number, step in enumerate(steps, start=1):
                print(f"  {number}. {step.title}. {step.text}")
                if step.command:
                    print(f"       {step.command}")
        print(f"\nThe pictures are on the Assessment page, and in `fuzzlens export {self.store.id} report.html`.")

    def export(self, path: Path, verdict: str | None) -> None:
        if verdict:
            raise SettingsError(f"Run {self.store.id} is an assessment. Leave out --verdict, or export its survey.")
        report.export(self.store, path)
        print(f"Wrote {path}.")
