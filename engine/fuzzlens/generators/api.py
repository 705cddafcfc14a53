"""A generator's training as a kind of run."""

from contextlib import suppress

from fuzzlens.errors import FuzzLensError
from fuzzlens.generators.store import GeneratorStore
from fuzzlens.generators.view import generator_view
from fuzzlens.paths import write_whole
from fuzzlens.runs.api import keeping_thread_count
from fuzzlens.runs.job import Job
from fuzzlens.settings.run import as_flags
from fuzzlens.text import shell_command
from fuzzlens.training.api import TrainingRun
from fuzzlens.training.store import SO_FAR
from fuzzlens.views.view import View


class GeneratorRun(TrainingRun[GeneratorStore]):
    store_class = GeneratorStore
    page = "generator"

    @staticmethod
    def job_class() -> type[Job]:
        from fuzzlens.generators.job import GeneratorJob

        return GeneratorJob

    def view(self) -> View:
        return generator_view(self.store)

    def hints(self) -> list[str]:
        if not self.store.product.exists():
            return []
        preset, changes = self.settings.campaign_with(self.id)
        kept = [] if self.store.meta("report") else ["Its generator so far is kept."]
        return [*kept, f"Use it with: {shell_command(['fuzzlens', 'run', preset, *as_flags(changes)])}"]

    def stop(self) -> None:
        store = self.store
        # A training of format 1 stored only its networks. Making a file of them takes torch, the model and the data.
        if (
            self.state.resumable
            and store.last_step()
            and store.state("learning", "steering")
            and not store.state(SO_FAR)
        ):
            with suppress(FuzzLensError), keeping_thread_count():  # a run whose model has gone can still be stopped
                self._save_generator_so_far()
        super().stop()

    def _save_generator_so_far(self) -> None:
        from fuzzlens.generators.job import GeneratorJob

        job = GeneratorJob(self.settings.model_copy(update={"device": "cpu"}))
        job.take_up(self.store)
        if content := job.product_so_far(self.store):
            write_whole(self.store.product, content)
