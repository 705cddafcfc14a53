"""What a repair learns from and is judged on, split so that nothing leaks from one to the other."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fuzzlens.campaign.model_under_test import InMemoryInputs, ModelUnderTest
from fuzzlens.data import ImageSet, load_data
from fuzzlens.data.folders import reframe
from fuzzlens.errors import DataError, RunError
from fuzzlens.records import Finding, Setup
from fuzzlens.runs import CampaignStore, Selection, open_store
from fuzzlens.settings import CampaignSettings
from fuzzlens.settings.repair import RepairSettings

_CONFIRMED = Selection(verdicts=["confirmed"])


@dataclass(frozen=True)
class RepairData:
    """`clean` is the campaigns' own data, without any seed that a finding in `train_findings` came from."""

    campaigns: list[CampaignSettings]
    model_digest: str
    training: ImageSet
    clean: ImageSet
    train_findings: ImageSet
    held_out: ImageSet

    @classmethod
    def gather(cls, settings: RepairSettings) -> "RepairData":
        stores = list({store.id: store for store in (open_store(run, CampaignStore) for run in settings.runs)}.values())
        setups, first = [_usable_setup(store) for store in stores], stores[0].settings
        for store, setup in zip(stores, setups, strict=True):
            for part in ("model", "data"):
                if setup.hashes[part] != setups[0].hashes[part]:
                    raise RunError(
                        f"Runs {stores[0].id} and {store.id} differ in their {part}. Repair them separately."
                    )
        source = settings.data or first.profile_source
        if source is None:
            raise DataError("A repair needs the model's training data, or it would forget it. Give it (--data).")
        fuzzed = ModelUnderTest.open(first.model_copy(update={"device": "cpu"}), InMemoryInputs(), ())
        training, tested = fuzzed.labelled(reframe(load_data(source), fuzzed.framing)), fuzzed.data
        if tested.digest != setups[0].hashes["data"]:
            raise DataError(f"{first.data} has changed since run {stores[0].id}. Put it back, or run a new campaign.")
        if training.labels is None or tested.labels is None or training.shape != tested.shape:
            raise DataError(f"{training.name} and {tested.name} must both have labels, and images of one size.")
        findings = [finding for store in stores for finding in store.findings.select(_CONFIRMED)]
        train_findings, held_out = split_by_seed(
            findings, settings.findings, np.random.default_rng(settings.random_seed)
        )
        unseen = np.setdiff1d(np.arange(len(tested)), [finding.seed_id for finding in train_findings])
        if len(unseen) < 2:
            raise DataError(
                f"Nearly every image of {tested.name} is a seed of a finding, so none is left to test on. Fuzz more."
            )
        clean = tested.subset(unseen)
        campaigns = list({store.settings.strategy.name: store.settings for store in reversed(stores)}.values())[::-1]
        return cls(campaigns, setups[0].hashes["model"], training, clean, _to_set(train_findings), _to_set(held_out))

    def mixed(self) -> ImageSet:
        """The paper's test set: up to 1,000 held-out findings, and twice as many real images."""
        count = max(1, min(1000, len(self.held_out), len(self.clean) // 2))
        real = np.random.default_rng(0).permutation(len(self.clean))[: 2 * count]
        assert self.held_out.labels is not None
        assert self.clean.labels is not None
        images = np.concatenate([self.held_out.images[:count], self.clean.images[real]])
        return ImageSet("mixed", images, np.concatenate([self.held_out.labels[:count], self.clean.labels[real]]))


def _usable_setup(store: CampaignStore) -> Setup:
    if store.in_memory:
        raise RunError(f"Run {store.id} tested objects in a Python program. Run it on files to repair its model.")
    setup = store.setup()
    if setup is None or not store.findings.count(_CONFIRMED):
        raise RunError(
            f"Run {store.id} has no confirmed findings. Mark some as real in the Gallery, or choose another campaign."
        )
    return setup


def split_by_seed(
    findings: Sequence[Finding], limit: int, rng: np.random.Generator
) -> tuple[list[Finding], list[Finding]]:
    """Two shuffled halves of at most `limit` findings. A seed's findings all fall on one side, whichever run made
    them; a generated image is its own seed, and counts once."""
    groups: dict[int | bytes, list[Finding]] = {}
    for finding in findings:
        if finding.seed_id < 0:
            groups[finding.image.tobytes()] = [finding]
        else:
            groups.setdefault(finding.seed_id, []).append(finding)
    if len(groups) < 2:
        raise RunError("All the confirmed findings come from one seed, so none can be held out. Fuzz more seeds first.")
    halves: tuple[list[Finding], list[Finding]] = ([], [])
    listed = list(groups.values())
    for number in rng.permutation(len(listed)):
        min(halves, key=len).extend(listed[number])
    return halves[0][: limit // 2], halves[1][: limit // 2]


def _to_set(findings: Sequence[Finding]) -> ImageSet:
    return ImageSet(
        "findings", np.stack([each.image for each in findings]), np.array([each.label for each in findings])
    )
