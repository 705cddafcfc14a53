"""Audits in Python: making one, and reading one that is stored."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self, TypeAlias, Unpack

from fuzzlens.audits import sentences, take_home
from fuzzlens.audits.boxes import PixelBox
from fuzzlens.audits.records import PatchTest
from fuzzlens.audits.results import AuditResults
from fuzzlens.audits.settings import AuditSettings
from fuzzlens.audits.store import AuditStore
from fuzzlens.audits.view import audit_view
from fuzzlens.loading.keywords import DataKeywords, ModelKeywords, RefereeKeywords, RunKeywords
from fuzzlens.loading.objects import ImagesLike, LabelsLike, ModelLike, split_inputs
from fuzzlens.records import RunState
from fuzzlens.runs.api import ExportFormat, StoredRun, data_frame
from fuzzlens.runs.catalogue import open_store
from fuzzlens.runs.job import Job
from fuzzlens.views.csv_tables import rows_to_csv
from fuzzlens.views.view import View

if TYPE_CHECKING:
    import pandas as pd

LabelledLike: TypeAlias = "ImagesLike | tuple[ImagesLike, LabelsLike]"


class Audit(StoredRun[AuditStore]):
    """A stored audit: a model's mistakes on unchanged images, and what was found of their causes."""

    store_class = AuditStore
    page = "audit"

    def __init__(self, store: AuditStore) -> None:
        super().__init__(store)
        self._told: set[str] = set()

    @staticmethod
    def job_class() -> type[Job]:
        from fuzzlens.audits.job import AuditJob

        return AuditJob

    def __repr__(self) -> str:
        return f"<Audit {self.id}: {self.state}>"

    @property
    def sentences(self) -> list[str]:
        """At most three, the most important first."""
        results = AuditResults.read(self.store)
        return sentences.opening(results, is_finished=self.state == RunState.FINISHED) if results else []

    @property
    def table(self) -> "pd.DataFrame":
        """A line for each image, with its file, its label, the answer, and whatever the audit found of it."""
        return data_frame(AuditResults.require(self.store).table())

    @property
    def shortcuts(self) -> list[dict[str, Any]]:
        """The proved shortcuts, the strongest first, as `--json` prints them."""
        return self.summary.get("shortcuts", [])

    @property
    def condition(self) -> str:
        """The proved marks as a condition for a scorecard or a diff. `export("shortcut.py")` saves it for elsewhere."""
        return take_home.condition_of(AuditResults.require(self.store))

    @property
    def summary(self) -> dict[str, Any]:
        results = AuditResults.read(self.store)
        if results is None:
            return self.listing
        accuracy = results.accuracy
        causes = results.causes
        return {
            **self.listing,
            "images": len(results.rows),
            "accuracy": accuracy.overall.value if accuracy else None,
            "balanced_accuracy": accuracy.balanced.value if accuracy else None,
            "mistakes": results.mistakes,
            "sentences": self.sentences,
            "left_out": sentences.left_out(results),
            "shortcuts": [_plain_test(results, test) for test in results.shortcuts],
            "suspect_labels": [
                {
                    "row": suspect.row,
                    "file": results.file(suspect.row),
                    "label": results.name(results.class_of(suspect.row)),
                    "suggested": results.name(suspect.suggested),
                }
                for suspect in causes.suspects or ()
            ],
            "leaks": [{"file": results.file(leak.row), **vars(leak)} for leak in causes.leaks or ()],
            "groups": [
                {
                    "description": group.description,
                    "rows": sorted(group.rows),
                    "accuracy": group.right.share.value,
                    "low": group.right.share.low,
                    "high": group.right.share.high,
                }
                for group in causes.groups or ()
            ],
        }

    def view(self) -> View:
        return audit_view(self.store)

    def news(self) -> list[str]:
        """A shortcut is told as soon as it is proved, since the rest may take minutes."""
        results = AuditResults.read(self.store) if self.store.causes().patches else None
        new = [test for test in results.shortcuts if test.key not in self._told] if results else []
        self._told.update(test.key for test in new)
        return [sentences.shortcut_sentence(results, test) for test in new if results]

    def hints(self) -> list[str]:
        results = AuditResults.read(self.store)
        if not (results and results.shortcuts):
            return super().hints()
        hints = [f"Save the mark as a condition and a remedy with `fuzzlens export {self.id} {take_home.FILE}`."]
        if results.setup.can_be_trained and results.setup.is_labelled:
            training = "" if results.setup.has_training else " --data TRAINING_IMAGES"
            hints.append(f"Train it out with `fuzzlens repair {self.id}{training}`.")
        return [*super().hints(), *hints]

    def formats(self) -> dict[str, ExportFormat]:
        formats = super().formats()
        if results := AuditResults.read(self.store):
            formats[".csv"] = ExportFormat("Table of the images", lambda: rows_to_csv(results.table()))
            if results.shortcuts:
                formats[".py"] = ExportFormat(
                    "The mark, as a condition and a remedy", lambda: take_home.source_of(results)
                )
        return formats

    def test_box(
        self,
        row: int,
        box: Sequence[int],
        label: int | None = None,
        *,
        model: ModelLike | None = None,
        data: "ImagesLike | None" = None,
        labels: LabelsLike = None,
        train_data: "LabelledLike | None" = None,
    ) -> dict[str, Any]:
        """Test your own suspicion: whether a `box` of an image, as x, y, width and height, carries a class.

        `label` is the class's number, by default the model's answer for that image. The result has the keys of a
        shortcut, and a `verdict` and its `sentence`. Give again whatever `audit` was given as an object.
        """
        from fuzzlens.audits.inspector import AuditInspector

        given, objects = split_inputs(labels, model=model, data=data, train_data=train_data)
        self._require_objects({"model", "data", "train_data"} & set(self.settings.object_keys), given, "test_box")
        test = AuditInspector(self.store, objects).test_box(row, PixelBox(*map(int, box)), label)
        results = AuditResults.require(self.store)
        return {
            **_plain_test(results, test),
            "verdict": test.verdict.value,
            "sentence": sentences.patch_sentence(results, test),
        }

    def resume(
        self,
        model: ModelLike | None = None,
        data: "ImagesLike | None" = None,
        labels: LabelsLike = None,
        *,
        train_data: "LabelledLike | None" = None,
        referee: ModelLike | None = None,
        referee_data: "LabelledLike | None" = None,
    ) -> Self:
        """Carry on in this process. Give again whatever `audit` was given as an object."""
        others = {"train_data": train_data, "referee": referee, "referee_data": referee_data}
        return self._resume(*split_inputs(labels, model=model, data=data, **others))


def _plain_test(results: AuditResults, test: PatchTest) -> dict[str, Any]:
    """`row` is an audited image that has the patch. If only training images have it, `train_row` is one of those."""
    row, box = (None if test.is_from_training else test.row), test.box
    if row is None and test.occurrence and test.occurrence.rows:
        is_of_class = [results.class_of(carrier) == test.label for carrier in test.occurrence.rows]
        first = is_of_class.index(max(is_of_class))
        row, box = test.occurrence.rows[first], box.at(*test.occurrence.corners[first])
    turned = test.turned.share
    return {
        "class": results.name(test.label),
        "row": row,
        "train_row": test.row if row is None else None,
        "box": list(box),
        "turned": turned.value,
        "low": turned.low,
        "high": turned.high,
    }


class AuditKeywords(RunKeywords, ModelKeywords, DataKeywords, RefereeKeywords, total=False):
    train_data: LabelledLike


def audit(model: ModelLike, data: ImagesLike, labels: LabelsLike = None, **options: Unpack[AuditKeywords]) -> Audit:
    """Find out why a model fails on unchanged images. The dashboard shows the run too.

    Args:
        **options: as `fuzzlens audit --help` describes them. `train_data` is a name, a path, a `Dataset`, or a tuple of
            images and their labels.

    Example:
        >>> import fuzzlens
        >>> from fuzzlens.data import load_data
        >>> digits = load_data("mnist:test")
        >>> audit = fuzzlens.audit("lenet1", digits.images[:200], digits.labels[:200], referee="none")
        >>> audit.sentences[0]
        'Nothing found: no shortcut and no group in which it does worse.'
    """
    given, objects = split_inputs(labels, model=model, data=data, **options)
    return Audit.start(AuditSettings.build(given), objects)


def open_audit(run_id: str) -> Audit:
    """A stored audit, by its id or its name, the end of its id, or `latest`.

    Example:
        >>> import fuzzlens
        >>> from fuzzlens.data import load_data
        >>> made = fuzzlens.audit("lenet1", load_data("mnist:test").images[:10], referee="none")
        >>> fuzzlens.open_audit("latest").id == made.id
        True
    """
    return Audit(open_store(run_id, AuditStore))
