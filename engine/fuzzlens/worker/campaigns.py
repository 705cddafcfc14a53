"""Building a campaign's job. The functions import the engine themselves, so that `rebuild` can load data meanwhile."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from fuzzlens.data import load_data
from fuzzlens.errors import FuzzLensError
from fuzzlens.runs import CampaignStore
from fuzzlens.runs.driver import Job
from fuzzlens.runs.verdicts import Aftermath
from fuzzlens.settings import CampaignSettings, bundled
from fuzzlens.worker.devices import moved_to_cpu
from fuzzlens.worker.jobs import ProgressCallback


def build(settings: CampaignSettings, on_progress: ProgressCallback) -> Job:
    from fuzzlens.campaign.judged_campaign import new_campaign

    return new_campaign(settings, on_progress=on_progress)


def check(settings: CampaignSettings) -> None:
    from fuzzlens.campaign.inputs import CampaignInputs

    CampaignInputs.build(moved_to_cpu(settings))


def rebuild(store: CampaignStore, on_progress: ProgressCallback) -> Job:
    if aftermath := Aftermath.of(store):
        return _rebuild_judging(store, aftermath, on_progress)
    # Bundled data is cached once it is loaded, so another thread can unpack it while torch is being imported.
    with ThreadPoolExecutor(1) as loader:
        for source in {store.settings.data, store.settings.profile_source}:
            if source in bundled.DATA:
                loader.submit(load_data, source)
        from fuzzlens.campaign.resume import prepare

    return prepare(store, supplied=None, on_progress=on_progress)


def _rebuild_judging(store: CampaignStore, aftermath: Aftermath, on_progress: ProgressCallback) -> Job:
    """The job of a run whose search is over. A new referee that cannot be had must not turn it into a failed run."""
    from fuzzlens.campaign.judging import Judging
    from fuzzlens.campaign.model_under_test import InMemoryInputs

    try:
        return Judging.prepare(store, aftermath, InMemoryInputs(), on_progress)
    except FuzzLensError as error:
        if aftermath.request is None:
            raise
        return Judging(store, replace(aftermath, problem=str(error)), referee=None)
