"""Campaigns in Python: running one, and reading one that is stored."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, TypeAlias, TypedDict, Unpack

import numpy as np

from fuzzlens.campaign import freezing, gate, ranking, reviews, sentences, verdicts
from fuzzlens.campaign.export import COLUMNS, export_bytes, table_row, to_arrays, write
from fuzzlens.campaign.finding import RunFinding
from fuzzlens.campaign.measuring.record import SUMMARY_KEYS, MainWeaknesses, main_weaknesses
from fuzzlens.campaign.measuring.view import sentence
from fuzzlens.campaign.presets import load_campaign
from fuzzlens.campaign.results import advice, seed_efforts, share_spent, summarise, warnings
from fuzzlens.campaign.selection import EVERYTHING, Selection
from fuzzlens.campaign.settings import CampaignSettings
from fuzzlens.campaign.store import CampaignStore
from fuzzlens.campaign.verdicts import Aftermath
from fuzzlens.campaign.view import campaign_view, curves, seed_of, weakness_map
from fuzzlens.campaign.weaknesses import discoveries
from fuzzlens.errors import RunError, SettingsError
from fuzzlens.loading.keywords import (
    DataKeywords,
    ModelKeywords,
    Mutators,
    Names,
    PathLike,
    RefereeKeywords,
    RunKeywords,
)
from fuzzlens.loading.objects import ImagesLike, InMemoryInputs, LabelsLike, ModelLike, split_inputs
from fuzzlens.progress import ProgressCallback, progress_bar
from fuzzlens.records import Finding, Measurement, NonFinite
from fuzzlens.runs import control
from fuzzlens.runs.api import ExportFormat, StoredRun, data_frame, html_report, keeping_thread_count
from fuzzlens.runs.catalogue import open_store
from fuzzlens.runs.job import Job
from fuzzlens.runs.progress import Position
from fuzzlens.runs.saving import saving
from fuzzlens.settings.base import unknown
from fuzzlens.settings.components import Component
from fuzzlens.settings.model_options import Layers
from fuzzlens.suites.file import ENDING
from fuzzlens.text import plural
from fuzzlens.views.junit import GateCheck
from fuzzlens.views.plotly import as_object, heat_chart, shares_and_counts
from fuzzlens.views.view import View

if TYPE_CHECKING:
    import pandas as pd
    import plotly.graph_objects as go

    from fuzzlens.campaign.inspection.inspector import FindingInspector, Reproduction
    from fuzzlens.campaign.inspection.shrink import Shrunk


_FINDINGS_AS = {".zip": "PNG images with a table", ".npz": "NumPy arrays", ".csv": "Table only"}


class _ObjectKeywords(TypedDict, total=False):
    profile_data: ImagesLike
    referee: ModelLike
    referee_data: "ImagesLike | tuple[ImagesLike, LabelsLike]"
    peers: Sequence[ModelLike]


class Run(StoredRun[CampaignStore]):
    """A stored campaign."""

    store_class = CampaignStore
    page = "live"

    @staticmethod
    def job_class() -> type[Job]:
        from fuzzlens.campaign.job import CampaignJob

        return CampaignJob

    def __repr__(self) -> str:
        findings = sentences.headline(self.store.progress(), self._is_refereed)
        weaknesses = len(discoveries(self.store))
        return f"<Run {self.id}: {self.state}, {sentences.with_weaknesses(weaknesses, findings)}>"

    def figure(self, kind: Literal["weaknesses", "curves"] = "weaknesses") -> "go.Figure":
        """A Plotly figure: the map of `weaknesses` by mutator and class, or the `curves` of coverage and findings."""
        if kind == "weaknesses":
            return as_object(heat_chart(weakness_map(self.store, self.store.require_setup(), discoveries(self.store))))
        if kind == "curves":
            return as_object(shares_and_counts(*curves(self.store.curve(), self.store.require_setup())))
        raise SettingsError(unknown("figure", kind, ("weaknesses", "curves")))

    @property
    def warnings(self) -> list[str]:
        return warnings(self.store)

    @property
    def notes(self) -> list[str]:
        setup = self.store.setup()
        if setup is None:
            return self.warnings
        wrong_seeds = [sentences.wrong_seeds_sentence(setup)] if setup.wrong_seeds else []
        return wrong_seeds + advice(self.store, self.store.progress(), setup)

    @property
    def listing(self) -> dict[str, Any]:
        return summarise(self.store)

    @property
    def brief(self) -> dict[str, Any]:
        progress = self.store.progress()
        return super().brief | {key: getattr(progress, key) for key in ("inputs", "findings", "confirmed")}

    def view(self) -> View:
        return campaign_view(self.store)

    def position(self) -> Position:
        status = control.status(self.store)
        if status.share is not None:  # the referee or the measuring says itself how far it is
            activity, _, detail = status.reason.partition(": ")
            kept = "every verdict" if activity.startswith("Judging") else "every finding"
            return Position(activity, status.share, f"{detail}. Ctrl-C pauses, and keeps {kept} so far.")
        progress = self.store.progress()
        found = sentences.headline(progress, self._is_refereed)
        return Position("Fuzzing", share_spent(self.settings, progress), f"{progress.inputs:,} inputs, {found}")

    def hints(self) -> list[str]:
        if not self.store.progress().failures:
            return []
        hints = [f"See them with `fuzzlens`, or save them with `fuzzlens export {self.id} findings.zip`."]
        if MainWeaknesses.of(self.store) is None:
            hints.append(f"Measure how often they happen with `fuzzlens weaknesses {self.id}`.")
        return hints

    @cached_property
    def _max_findings(self) -> int | None:
        return self.store.meta("max_findings")

    def limit_findings(self, limit: int, *, for_good: bool) -> None:
        self._max_findings = limit
        if for_good:
            self.store.set_meta(max_findings=limit)

    @property
    def has_gate(self) -> bool:
        return self._max_findings is not None

    def checks(self) -> list[GateCheck]:
        return [] if self._max_findings is None else gate.checks(self.store, self._max_findings)

    @property
    def _is_refereed(self) -> bool:
        setup = self.store.setup()
        return bool(setup.referee if setup else self.settings.referee_source)

    @property
    def coverage(self) -> dict[str, float]:
        """Each criterion's latest value, by its spelling."""
        return self.store.progress().coverage

    @property
    def main_weaknesses(self) -> "pd.DataFrame":
        """A row per main weakness, the most harmful first. It is empty until they have been measured."""
        setup = self.store.setup()
        rows = [
            {**weakness.summary(), "sentence": sentence(weakness, setup)}
            for weakness in main_weaknesses(self.store)
            if setup
        ]
        return data_frame(rows, (*SUMMARY_KEYS, "sentence"))

    @property
    def weaknesses(self) -> "pd.DataFrame":
        """A row per weakness, in the Gallery's order. `finding` is the id of its mildest example."""
        return data_frame(ranking.table_rows(self.store), ranking.COLUMNS)

    @property
    def findings(self) -> "pd.DataFrame":
        """A row per current finding, in order of discovery."""
        names = self.store.class_names
        rows = [table_row(finding, names) for finding in self.store.findings.select()]
        return data_frame(rows, COLUMNS)

    @property
    def images(self) -> np.ndarray:
        """The current findings' pictures, uint8 `[N, H, W, C]`, in order of discovery."""
        findings = self.store.findings
        return to_arrays(findings.select(), findings.image_shape)["images"]

    @property
    def curves(self) -> "pd.DataFrame":
        """A row per step with the totals so far, and a column per criterion.

        The first row is the seeds alone. A long run keeps at most 4,096 rows, evenly spaced.
        """
        rows = [{**vars(point), **point.coverage} for point in self.store.curve()]
        return data_frame(rows).drop(columns="coverage", errors="ignore")

    @property
    def non_finite(self) -> list[NonFinite]:
        """The first images on which the model gave NaN or infinity."""
        return self.store.non_finite()

    @property
    def mutators(self) -> "pd.DataFrame":
        """A row per mutator with what it yielded."""
        return data_frame(self.store.mutator_yields())

    @property
    def seeds(self) -> "pd.DataFrame":
        """A row per usable seed with its tries and the closest that it came to failing."""
        return data_frame(seed_efforts(self.store))

    def finding(self, finding_id: int) -> RunFinding | None:
        """One finding with its picture, its seed's picture and its lineage, superseded or not."""
        finding = self.store.findings.get(int(finding_id))
        return (
            RunFinding(**vars(finding), seed=seed_of(self.store, finding), setup=self.store.require_setup())
            if finding
            else None
        )

    def review(self, finding_id: int, real: bool | None) -> None:
        """Give your own verdict on a finding, which outranks the referee's. None withdraws it."""
        reviews.record(self.store.folder, int(finding_id), real)

    def reproduce(self, finding_id: int, model: ModelLike | None = None) -> "Reproduction":
        """Make a finding again from its seed, and ask the model. Give `model` if `fuzz` was given it as an object."""
        return self._inspector(model).reproduce(self._require_finding(finding_id))

    def shrink(self, finding_id: int, model: ModelLike | None = None) -> "Shrunk":
        """Drop and weaken a finding's mutations for as long as the model makes the same mistake."""
        from fuzzlens.campaign.inspection.shrink import shrink

        return shrink(self._inspector(model), self._require_finding(finding_id))

    def _inspector(self, model: Any) -> "FindingInspector":
        from fuzzlens.campaign.inspection.inspector import FindingInspector

        return FindingInspector(self.store, model)

    def _require_finding(self, finding_id: int) -> Finding:
        finding = self.finding(finding_id)
        if finding is None:
            raise RunError(f"Run {self.id} has no finding {finding_id}. Its `findings` table lists the ids.")
        return finding

    def formats(self, selection: Selection = EVERYTHING) -> dict[str, ExportFormat]:
        def report() -> bytes:
            self.store.require_setup()
            return html_report(self, campaign_view(self.store, selection))

        formats = {".html": ExportFormat("Report to send", report)}
        for ending, title in _FINDINGS_AS.items():
            formats[ending] = ExportFormat(title, partial(export_bytes, self.store, ending, selection))
        return {**formats, ENDING: ExportFormat("Suite to replay", partial(freezing.to_bytes, self.store, selection))}

    def save(self, path: Path, verdict: str | None = None) -> str:
        selection = Selection(verdicts=[verdict]) if verdict else EVERYTHING
        ending = path.suffix.lower()
        self._format_of(path)
        if ending == ENDING:
            return freezing.export(self.store, path, selection)
        with saving(path) as file, progress_bar() as bar:
            if ending == ".html":
                file.write(self.formats(selection)[ending].content())
                return f"Wrote a report to {path}."
            count = write(self.store, file, ending, selection, bar)
        return f"Wrote {plural(count, 'finding')} to {path}."

    def resume(
        self,
        model: ModelLike | None = None,
        images: "ImagesLike | None" = None,
        labels: LabelsLike = None,
        **objects: Unpack[_ObjectKeywords],
    ) -> Self:
        """Carry on in this process. Give again whatever `fuzz` was given as an object."""
        return self._resume(*split_inputs(labels, model=model, data=images, **objects))

    def _objects_to_resume(self) -> list[str]:
        aftermath = Aftermath.of(self.store)
        return verdicts.objects_needed(self.store, aftermath) if aftermath else self.settings.object_keys

    def judge(
        self,
        model: ModelLike | None = None,
        images: "ImagesLike | None" = None,
        labels: LabelsLike = None,
        *,
        profile_data: "ImagesLike | None" = None,
        **options: Unpack[RefereeKeywords],
    ) -> Self:
        """Have a referee judge the findings of this finished or stopped run. Your own reviews are kept.

        With no `referee`, the run's own judges the findings that still wait, and a run that has none gets a learnt one.
        A new referee judges every finding afresh, and needs again whatever `fuzz` was given as an object.
        """
        for key in options:
            if not key.startswith("referee"):
                raise SettingsError(f"Cannot change {key} after a search. Give only the referee's settings.")
        given, objects = split_inputs(labels, model=model, data=images, profile_data=profile_data, **options)
        aftermath = verdicts.plan(self.store, {key: value for key, value in given.items() if key in options})
        if aftermath:
            self._require_objects(verdicts.objects_needed(self.store, aftermath), given, "judge")
            with keeping_thread_count():
                self.work(self.begin_judging(aftermath, objects))
        return self

    def measure_weaknesses(
        self,
        model: ModelLike | None = None,
        images: "ImagesLike | None" = None,
        labels: LabelsLike = None,
        *,
        passes: int | None = None,
        **objects: Unpack[_ObjectKeywords],
    ) -> Self:
        """Measure the main weaknesses of this finished or stopped run, on images that its search did not use.

        Give again whatever `fuzz` was given as an object. By default it spends a quarter of the search's `passes`.
        """
        given, supplied = split_inputs(labels, model=model, data=images, **objects)
        aftermath = verdicts.plan_measuring(self.store, passes)
        self._require_objects(verdicts.objects_needed(self.store, aftermath), given, "measure_weaknesses")
        with keeping_thread_count():
            self.work(self.begin_measuring(aftermath, supplied))
        return self

    def begin_measuring(self, aftermath: Aftermath, objects: InMemoryInputs) -> Job:
        """Load the model and the data, and only then queue the run, so that a fault leaves it as it is."""
        from fuzzlens.campaign.measuring.afterwards import MeasuringAfterwards

        job = MeasuringAfterwards.prepare(self.store, aftermath, objects)
        verdicts.begin(self.store, aftermath)
        return job

    def begin_judging(self, aftermath: Aftermath, objects: InMemoryInputs, *, in_command: bool = False) -> Job:
        """Make the referee ready, and only then queue the run, so that one that cannot be had leaves it as it is."""
        with progress_bar(in_command=in_command) as bar:
            from fuzzlens.campaign.search.judging import Judging

            job = Judging.prepare(self.store, aftermath, objects, bar)
        verdicts.begin(self.store, aftermath)
        return job


Spelt: TypeAlias = str | Mapping[str, Any] | Component  # as in "kmnc:100"


class NeuronKeywords(RunKeywords, ModelKeywords, DataKeywords, total=False):
    """What counts as a neuron, and how many images are read at once."""

    layers: Layers
    only_layers: Names
    batch_size: int


class CampaignKeywords(NeuronKeywords, RefereeKeywords, total=False):
    profile_data: ImagesLike
    peers: Sequence[ModelLike]
    seeds: int
    strategy: Spelt
    generator: PathLike
    mutators: Mutators
    constraint: Spelt
    guide: Spelt
    criteria: Spelt | Sequence[Spelt]
    distinct: Literal["class", "mutator"]
    counted: Literal["passing", "valid", "failures"]
    budget: Mapping[str, float]
    inputs: int
    passes: int
    seconds: float
    coverage: float


def fuzz(
    model: ModelLike,
    images: ImagesLike,
    labels: LabelsLike = None,
    *,
    preset: PathLike | None = None,
    **options: Unpack[CampaignKeywords],
) -> Run:
    """Run a campaign in this process. It is stored, so the dashboard shows it too.

    Args:
        labels: a class per image. Without labels, the model's own predictions stand in.
        preset: a preset's name or a TOML file, which the other arguments override.
        **options: as `fuzzlens run --help` describes them. `inputs`, `passes`, `seconds` and `coverage` make the
            budget, and `mutators` may hold functions and torchvision transforms.

    Example:
        >>> import fuzzlens
        >>> run = fuzzlens.fuzz("lenet5", "mnist:test", mutators=["rotate"], guide="nbc", inputs=1000)
        >>> run.summary["inputs"], run.images.shape[1:]
        (1000, (28, 28, 1))
    """
    given, objects = split_inputs(labels, model=model, data=images, **options)
    return Run.start(load_campaign(os.fspath(preset) if preset else None, given), objects)


def measure(
    model: ModelLike,
    images: ImagesLike,
    labels: LabelsLike = None,
    *,
    criteria: Spelt | Sequence[Spelt] | None = None,
    profile_data: "ImagesLike | None" = None,
    **options: Unpack[NeuronKeywords],
) -> Measurement:
    """The coverage of `images`, with nothing mutated or stored.

    Args:
        criteria: spelt as on the command line. The default is five, or the two of them that need no profile.
        profile_data: the images that set each neuron's usual range.

    Example:
        >>> import fuzzlens
        >>> list(fuzzlens.measure("lenet1", "mnist:test", criteria=["nbc", "snac"]).coverage)
        ['nbc', 'snac']
    """
    given, objects = split_inputs(
        labels, model=model, data=images, profile_data=profile_data, criteria=criteria or None, **options
    )
    with progress_bar() as bar:
        return measure_coverage(CampaignSettings.build(given), objects, bar)


def measure_coverage(settings: CampaignSettings, objects: InMemoryInputs, on_progress: ProgressCallback) -> Measurement:
    from fuzzlens.campaign.search.inputs import open_tested

    settings.require_same_task()
    criteria = settings.criteria or settings.tracked
    tested = open_tested(settings, objects, criteria)
    return replace(tested.measure(criteria, settings.layers, on_progress), tested=tested.facts)


def open_run(run_id: str) -> Run:
    """A stored campaign, by its id or its name, the end of its id, or `latest`.

    Example:
        >>> import fuzzlens
        >>> run = fuzzlens.fuzz("lenet1", "mnist:test", inputs=100, name="first")
        >>> fuzzlens.open_run("first").id == run.id
        True
    """
    return Run(open_store(run_id, CampaignStore))
