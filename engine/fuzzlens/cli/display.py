"""What the commands print: progress on standard error, results on standard output."""

import json
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from typing import Any

from rich import progress as bars
from rich.console import Console
from rich.table import Table

from fuzzlens.presentation import job_summary, summary
from fuzzlens.presentation.command import to_command
from fuzzlens.records import Measurement
from fuzzlens.runs import AnyStore, CampaignStore, GeneratorStore, RepairStore, StudyStore, control
from fuzzlens.settings.files import fuzzgan_settings
from fuzzlens.text import plural


def console(*, stderr: bool = False) -> Console:
    """Users' names are printed as they are, never read as markup."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)


def print_json(value: Any) -> None:
    print(json.dumps(value))


class Bar:
    """One progress bar. Where standard error is not a terminal, a line for every tenth of each activity."""

    def __init__(self, progress: bars.Progress) -> None:
        self._progress, self._task = progress, progress.add_task("Loading", total=1, detail="")
        self._printed = ("", -1)

    def __call__(self, activity: str, share: float, detail: str = "") -> None:
        self._progress.update(self._task, description=activity, completed=share, detail=detail)
        if self._progress.disable and (activity, int(share * 10)) != self._printed:
            self._printed = (activity, int(share * 10))
            print(f"{activity} {share:.0%} {detail}".rstrip(), file=sys.stderr, flush=True)


@contextmanager
def progress_bar() -> Iterator[Bar]:
    """Whatever a user's model prints meanwhile goes to standard error too, so that `--json` stays JSON."""
    screen = console(stderr=True)
    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TextColumn("{task.fields[detail]}", markup=False),
    )
    progress = bars.Progress(*columns, console=screen, transient=True, disable=not screen.is_terminal)
    with redirect_stdout(sys.stderr), progress:
        yield Bar(progress)


def _print_coverage(coverage: Mapping[str, float], cells: Mapping[str, int], neurons: int, layers: str) -> None:
    table = Table.grid(padding=(0, 2), pad_edge=True)
    for justify in ("left", "right", "left"):
        table.add_column(justify=justify)
    for spelling, value in coverage.items():
        table.add_row(spelling, *summary.coverage_text(spelling, value, cells))
    print(f"Coverage of {neurons:,} neurons ({layers} layers):")
    console().print(table)


def print_measurement(result: Measurement) -> None:
    print_notes(result.notes)
    accuracy = "" if result.accuracy is None else f", {result.accuracy:.2%} classified correctly"
    print(f"{plural(result.images, 'image')}{accuracy}.")
    _print_coverage(result.coverage, result.cells, result.neurons, result.layers)
    if result.dead:
        more = ", …" if len(result.dead) > 10 else ""
        print(f"{plural(len(result.dead), 'dead neuron')}: {', '.join(result.dead[:10])}{more}")


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]], left: int = 1) -> None:
    """The first `left` columns are text, and the rest numbers."""
    table = Table(box=None, pad_edge=False)
    for place, name in enumerate(header):
        table.add_column(name, justify="left" if place < left else "right", no_wrap=place != left - 1)
    for row in rows:
        table.add_row(*row)
    console().print(table)


def print_notes(notes: Iterable[str]) -> None:
    for note in notes:
        print(note, file=sys.stderr)


def summarise(store: AnyStore) -> dict[str, Any]:
    if isinstance(store, StudyStore):
        return job_summary.position(store)
    return summary.summarise(store) if isinstance(store, CampaignStore) else job_summary.summarise(store)


def print_run(store: AnyStore, as_json: bool) -> None:
    if not isinstance(store, StudyStore):
        print_notes(_campaign_notes(store) if isinstance(store, CampaignStore) else job_summary.warnings(store))
    if as_json:
        print_json(summarise(store) | (_study_results(store) if isinstance(store, StudyStore) else {}))
        return
    if isinstance(store, CampaignStore):
        _print_campaign(store)
    elif isinstance(store, StudyStore):
        _print_study(store)
    else:
        _print_training(store)
    if control.status(store).state.resumable:
        print(f"Carry on with: fuzzlens resume {store.id}")


def _study_results(store: StudyStore) -> dict[str, Any]:
    from fuzzlens.study import analysis, tables

    return tables.everything(analysis.Study.of(store))


def _print_study(store: StudyStore) -> None:
    from fuzzlens.study import analysis, measures, tables, verdicts

    print(f"Run {store.id}: {job_summary.outcome_sentence(control.status(store), store.last_point(), 'cell')}")
    study = analysis.Study.of(store)
    if not study.results:
        return
    for key in ("confirmed", "coverage"):
        view = analysis.Analysis(study, measures.MEASURES[key])
        print(f"\n{view.title}, mean ± 95% interval, and the test against the same strategy without coverage:")
        print_table(*tables.grid(view), left=2)
        for strategy, sentences in verdicts.verdicts(view).items():
            print(f"{strategy}. {' '.join(sentences)}")
    print(f"\nEvery measure is on the Compare page, and in `fuzzlens export {store.id} study.csv`.")


def _print_training(store: GeneratorStore | RepairStore) -> None:
    print(f"Run {store.id}: {job_summary.outcome_sentence(control.status(store), store.last_point())}")
    if (report := store.meta("report")) is None:
        return
    if isinstance(store, GeneratorStore):
        print(", ".join(f"{name}: {text}" for name, text in job_summary.vitals_texts(report).items()))
        print(f"Use it with: {to_command(fuzzgan_settings(store.id, store.settings))}")
    else:
        print_table(("", *job_summary.REPAIR_COLUMNS), job_summary.repair_rows(report, store.settings.fresh_inputs))
        print(job_summary.repair_verdict(report))
        print(f"The repaired weights, for --weights, are in {store.product}")


def _campaign_notes(store: CampaignStore) -> list[str]:
    if (setup := store.setup()) is None:
        return []
    wrong = [summary.wrong_seeds_sentence(setup)] if setup.wrong_seeds else []
    return [*wrong, *summary.advice(store, store.progress(), setup)]


def _print_campaign(store: CampaignStore) -> None:
    status, progress, setup = control.status(store), store.progress(), store.setup()
    print(f"Run {store.id}: {summary.outcome_sentence(status, progress, setup)}")
    if progress.inputs:
        print(f"{progress.failures:,} raw failures, {progress.invalid:,} invalid inputs, {progress.seconds:.1f} s.")
    if setup:
        _print_coverage(progress.coverage, setup.cells, setup.neurons, store.settings.layers)
    if progress.findings:
        print(f"See them with `fuzzlens`, or save them with `fuzzlens export {store.id} findings.zip`.")
