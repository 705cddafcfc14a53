"""A stored campaign, as the Python API shows it."""

import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from fuzzlens import export
from fuzzlens.api import notebook
from fuzzlens.api.arguments import split_inputs, with_plain_paths
from fuzzlens.api.findings import RunFinding
from fuzzlens.api.progress import progress_bar, work
from fuzzlens.api.stored import StoredRun
from fuzzlens.errors import RunError, SettingsError
from fuzzlens.presentation import advice, ranking, sentences, summary
from fuzzlens.records import Finding, NonFinite
from fuzzlens.runs import CampaignStore, control, open_store, reviews, verdicts, weakness_groups
from fuzzlens.runs.driver import Job
from fuzzlens.settings import CampaignSettings
from fuzzlens.settings.base import unknown
from fuzzlens.settings.campaign import IN_MEMORY
from fuzzlens.suites import freezing
from fuzzlens.suites.file import ENDING

if TYPE_CHECKING:
    import plotly.graph_objects as go

    from fuzzlens.inspection.inspector import FindingInspector, Reproduction
    from fuzzlens.inspection.shrink import Shrunk


class Run(StoredRun[CampaignStore]):
    """A stored campaign. Every property reads the store afresh, and none needs the model."""

    def __repr__(self) -> str:
        setup = self._store.setup()
        is_refereed = bool(setup and setup.referee)
        findings = sentences.headline(self._store.progress(), is_refereed)
        weaknesses = len(weakness_groups.discoveries(self._store))
        return f"<Run {self.id}: {self.state}, {sentences.with_weaknesses(weaknesses, findings)}>"

    def _repr_html_(self) -> str:
        return notebook.of_campaign(self._store).html()

    def figure(self, kind: Literal["weaknesses", "curves"] = "weaknesses") -> "go.Figure":
        """A Plotly figure: the map of `weaknesses` by mutator and class, or the `curves` of coverage and findings."""
        from fuzzlens.api import figures

        drawers = {"weaknesses": figures.weaknesses, "curves": figures.curves}
        if kind not in drawers:
            raise SettingsError(unknown("figure", kind, drawers))
        return drawers[kind](self._store)

    @property
    def settings(self) -> CampaignSettings:
        return self._store.settings

    @property
    def summary(self) -> dict[str, Any]:
        """The totals that `fuzzlens run --json` prints."""
        return summary.summarise(self._store)

    @property
    def warnings(self) -> list[str]:
        """What is doubtful about the results, a sentence each."""
        return advice.warnings(self._store)

    @property
    def coverage(self) -> dict[str, float]:
        """Each criterion's latest value, by its spelling."""
        return self._store.progress().coverage

    @property
    def weaknesses(self) -> pd.DataFrame:
        """A row per weakness, in the Gallery's order. `finding` is the id of its mildest example."""
        return pd.DataFrame(ranking.table_rows(self._store), columns=list(ranking.COLUMNS))

    @property
    def findings(self) -> pd.DataFrame:
        """A row per current finding, in order of discovery."""
        names = self._store.class_names
        rows = [export.table_row(finding, names) for finding in self._store.findings.select()]
        return pd.DataFrame(rows, columns=list(export.COLUMNS))

    @property
    def images(self) -> np.ndarray:
        """The current findings' pictures, uint8 `[N, H, W, C]`, in order of discovery."""
        findings = self._store.findings
        return export.to_arrays(findings.select(), findings.image_shape)["images"]

    @property
    def curves(self) -> pd.DataFrame:
        """A row per step with the totals so far, and a column per criterion.

        The first row is the seeds alone. A long run keeps at most 4,096 rows, evenly spaced.
        """
        rows = [{**vars(point), **point.coverage} for point in self._store.curve()]
        return pd.DataFrame(rows).drop(columns="coverage", errors="ignore")

    @property
    def non_finite(self) -> list[NonFinite]:
        """The first images on which the model gave NaN or infinity."""
        return self._store.non_finite()

    @property
    def mutators(self) -> pd.DataFrame:
        """A row per mutator with what it yielded."""
        return pd.DataFrame(summary.mutator_yields(self._store))

    @property
    def seeds(self) -> pd.DataFrame:
        """A row per usable seed with its tries and the closest that it came to failing."""
        return pd.DataFrame(summary.seed_efforts(self._store))

    def finding(self, finding_id: int) -> RunFinding | None:
        """One finding with its picture, its seed's picture and its lineage, superseded or not."""
        finding = self._store.findings.get(int(finding_id))
        return RunFinding.of(self._store, finding) if finding else None

    def review(self, finding_id: int, real: bool | None) -> None:
        """Give your own verdict on a finding, which outranks the referee's. None withdraws it."""
        reviews.record(self._store.folder, int(finding_id), real)

    def reproduce(self, finding_id: int, model: Any = None) -> "Reproduction":
        """Make a finding again from its seed, and ask the model. Give `model` if `fuzz` was given it as an object."""
        return self._inspector(model).reproduce(self._require_finding(finding_id))

    def shrink(self, finding_id: int, model: Any = None) -> "Shrunk":
        """Drop and weaken a finding's mutations for as long as the model makes the same mistake."""
        from fuzzlens.inspection.shrink import shrink

        return shrink(self._inspector(model), self._require_finding(finding_id))

    def _inspector(self, model: Any) -> "FindingInspector":
        from fuzzlens.inspection.inspector import FindingInspector

        return FindingInspector(self._store, model)

    def _require_finding(self, finding_id: int) -> Finding:
        finding = self.finding(finding_id)
        if finding is None:
            raise RunError(f"Run {self.id} has no finding {finding_id}. Its `findings` table lists the ids.")
        return finding

    def export(self, path: str | os.PathLike[str]) -> None:
        """Write the current findings to an `.npz`, `.zip`, `.csv` or `.suite` file, or a report to an `.html` file."""
        if Path(path).suffix.lower() == ENDING:
            freezing.export(self._store, Path(path))
        else:
            export.export(self._store, Path(path))

    def resume(
        self,
        model: Any = None,
        images: Any = None,
        labels: Any = None,
        *,
        profile_data: Any = None,
        referee: Any = None,
        peers: Sequence[Any] = (),
        referee_data: Any = None,
    ) -> "Run":
        """Carry on in this process. Give again whatever `fuzz` was given as an object."""
        from fuzzlens.campaign.judging import Judging
        from fuzzlens.campaign.model_under_test import silent
        from fuzzlens.campaign.resume import prepare

        control.require_resumable(self._store, has_objects=True)
        names, objects = split_inputs(
            model, images, labels, profile_data=profile_data, referee=referee, peers=peers, referee_data=referee_data
        )
        aftermath = verdicts.Aftermath.of(self._store)
        with _keeping_thread_count():
            job: Job
            if aftermath:
                self._require_objects_to_judge(aftermath, names, "resume")
                job = Judging.prepare(self._store, aftermath, objects, silent)
            else:
                self._require_objects(self.settings, names, "resume")
                job = prepare(self._store, objects)
            control.requeue(self._store, step=job.steps_done)
            work(self._store, job)
        return self

    def judge(
        self,
        model: Any = None,
        images: Any = None,
        labels: Any = None,
        *,
        referee: Any = None,
        referee_data: Any = None,
        profile_data: Any = None,
        **settings: Any,
    ) -> "Run":
        """Have a referee judge the findings of this finished or stopped run. Your own reviews are kept.

        With no `referee`, the run's own judges the findings that still wait, and a run that has none gets a learnt one.
        A new referee judges every finding afresh, and needs again whatever `fuzz` was given as an object.

        Args:
            referee: `"learn"`, or a model as `fuzz` takes it.
            referee_data: as in `fuzz`.
            **settings: the referee's other settings, such as `referee_backbone` and `referee_confidence`.
        """
        from fuzzlens.campaign.judging import Judging

        names, objects = split_inputs(
            model, images, labels, profile_data=profile_data, referee=referee, referee_data=referee_data
        )
        for key in settings:
            if not key.startswith("referee"):
                raise SettingsError(f"Cannot change {key} after a search. Give only the referee's settings.")
        changes = {key: name for key, name in names.items() if key.startswith("referee")} | with_plain_paths(settings)
        aftermath = verdicts.plan(self._store, changes)
        if aftermath is None:
            return self
        self._require_objects_to_judge(aftermath, names, "judge")
        with _keeping_thread_count():
            with progress_bar() as bar:
                job = Judging.prepare(self._store, aftermath, objects, bar)
            verdicts.begin(self._store, aftermath)
            work(self._store, job)
        return self

    def _require_objects_to_judge(self, aftermath: verdicts.Aftermath, given: Collection[str], method: str) -> None:
        if aftermath.request:
            self._require_objects(CampaignSettings.build(aftermath.request), [*given, "peers"], method)
        else:
            self._require_objects([("referee", self.settings.referee)], given, method)

    def _require_objects(self, settings: Iterable[tuple[str, Any]], given: Collection[str], method: str) -> None:
        """Raise unless every setting that `fuzz` was given as an object is among those `given` again."""
        for key, value in settings:
            sources = value if isinstance(value, tuple) else (value,)
            was_object = any(str(source).startswith(IN_MEMORY) for source in sources)
            if was_object and key not in given:
                raise SettingsError(f"Run {self.id} was given its {key} as an object. Pass it to {method} again.")


@contextmanager
def _keeping_thread_count() -> Iterator[None]:
    """A run resumes on as many threads as it began with. This gives the caller's own count back afterwards."""
    import torch

    threads = torch.get_num_threads()
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def open_run(run_id: str) -> Run:
    """A stored campaign, by its id or its name, the end of its id, or `latest`."""
    return Run(open_store(run_id, CampaignStore))
