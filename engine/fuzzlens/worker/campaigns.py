"""Building a campaign's job. The functions import the engine themselves, so that `rebuild` can load data meanwhile."""

from concurrent.futures import ThreadPoolExecutor

from fuzzlens.data import load_data
from fuzzlens.runs import CampaignStore
from fuzzlens.runs.driver import Job
from fuzzlens.settings import CampaignSettings, bundled
from fuzzlens.worker.devices import moved_to_cpu
from fuzzlens.worker.jobs import ProgressCallback


def build(settings: CampaignSettings, on_progress: ProgressCallback) -> Job:
    from fuzzlens.campaign.inputs import CampaignInputs
    from fuzzlens.campaign.loop import Campaign

    return Campaign(CampaignInputs.build(settings), on_progress)


def check(settings: CampaignSettings) -> None:
    from fuzzlens.campaign.inputs import CampaignInputs

    CampaignInputs.build(moved_to_cpu(settings))


def rebuild(store: CampaignStore, on_progress: ProgressCallback) -> Job:
    # Bundled data is cached once it is loaded, so another thread can unpack it while torch is being imported.
    with ThreadPoolExecutor(1) as loader:
        for source in {store.settings.data, store.settings.profile_source}:
            if source in bundled.DATA:
                loader.submit(load_data, source)
        from fuzzlens.campaign.resume import prepare

    return prepare(store, supplied=None, on_progress=on_progress)
