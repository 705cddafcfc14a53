"""A diff as a file: its figures as CSV, its checks as JUnit XML, or its report, from `assets/web/diff.html`."""

from dataclasses import dataclass
from pathlib import Path

from fuzzlens import library
from fuzzlens.diffs import gate, pictures, summary, tables, wording
from fuzzlens.diffs.results import ALL_CONDITIONS, Part, Results, require_results
from fuzzlens.export import export_as, junit, rows_to_csv
from fuzzlens.export.templates import template
from fuzzlens.pictures import is_photograph
from fuzzlens.presentation import account
from fuzzlens.presentation.command import as_flags
from fuzzlens.runs import DiffStore
from fuzzlens.scorecards.report import outcome
from fuzzlens.settings.diff import DiffSettings
from fuzzlens.settings.files import to_toml
from fuzzlens.settings.scorecard import SEVERITIES
from fuzzlens.text import printable, shell_command

_PARTS_IN_DETAIL = 3
_EXAMPLES = 6
_CLASSES = 20
_PICTURE_SIDE = 200


@dataclass(frozen=True)
class _Detail:
    """A part with the pictures of what the new model broke there, or `fixed`."""

    part: Part
    fixed: bool
    examples: list[pictures.Example]


def to_command(settings: DiffSettings) -> str:
    """The shell command that starts this diff."""
    defaults = dict(DiffSettings())
    values = {key: value for key, value in settings if key in ("model", "data") or value != defaults[key]}
    return shell_command(["fuzzlens", "diff", *as_flags(values)])


def to_csv(store: DiffStore) -> bytes:
    return rows_to_csv(summary.all_rows(require_results(store)))


def to_junit(store: DiffStore) -> bytes:
    return junit.to_xml(gate.checks(store))


def to_html(store: DiffStore) -> bytes:
    results = require_results(store)
    setup = results.setup
    settings = store.settings
    page = template("diff.html", class_name=setup.class_name, picture_side=_PICTURE_SIDE)
    text = page.render(
        store=store,
        setup=setup,
        results=results,
        tested=f"{setup.old_title} against {setup.new_title}, on {library.title(settings.data)}",
        outcome=outcome(store),
        notes=summary.warnings(store),
        details=_details(results),
        severities=SEVERITIES,
        subjects=[(tables.name(results, part), part) for part in tables.subjects(results)],
        classes=[(tables.name(results, part), part) for part in results.classes(ALL_CONDITIONS)[:_CLASSES]],
        account=account.sections(store.tested()),
        wording=wording,
        tables=tables,
        caption=pictures.caption,
        is_photograph=is_photograph(setup.image_shape),
        command=None if settings.in_memory else to_command(settings),
        toml=to_toml(settings),
    )
    return printable(text).encode()


def _details(results: Results) -> list[_Detail]:
    broken_parts = results.losses[:_PARTS_IN_DETAIL] or [pictures.first_to_show(results)]
    details = [_Detail(part, False, pictures.examples(results, part, _EXAMPLES)) for part in broken_parts]
    for part in results.gains[:1]:
        details.append(_Detail(part, True, pictures.examples(results, part, _EXAMPLES, fixed=True)))
    return [detail for detail in details if detail.examples]


def export(store: DiffStore, path: Path) -> None:
    """Save a diff in the format that the path's extension names."""
    export_as(store, path, {".csv": to_csv, ".html": to_html, ".xml": to_junit})
