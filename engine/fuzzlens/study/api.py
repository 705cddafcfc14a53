"""A study as a kind of run. Its analysis is imported on use, so that listing runs does not wait for SciPy."""

from typing import Any

from fuzzlens.runs.api import ExportFormat, StoredRun
from fuzzlens.runs.job import Job
from fuzzlens.study.store import StudyStore
from fuzzlens.views.csv_tables import rows_to_csv
from fuzzlens.views.view import View


class StudyRun(StoredRun[StudyStore]):
    store_class = StudyStore
    page = "compare"

    @staticmethod
    def job_class() -> type[Job]:
        from fuzzlens.study.job import StudyJob

        return StudyJob

    @property
    def summary(self) -> dict[str, Any]:
        from fuzzlens.study.analysis import Study
        from fuzzlens.study.results import everything

        return self.listing | everything(Study.of(self.store))

    def view(self) -> View:
        from fuzzlens.study.view import study_view

        return study_view(self.store)

    def formats(self) -> dict[str, ExportFormat]:
        return {**super().formats(), ".csv": ExportFormat("Every cell", self._to_csv)}

    def _to_csv(self) -> bytes:
        from fuzzlens.study.analysis import Study
        from fuzzlens.study.results import cell_rows

        return rows_to_csv(cell_rows(Study.of(self.store)))

    def hints(self) -> list[str]:
        return [f"Every measure is on the Compare page, and in `fuzzlens export {self.id} study.csv`."]
