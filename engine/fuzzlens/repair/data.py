"""What a repair learns from and is judged on, split so that nothing leaks from one to the other."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fuzzlens.campaign.model_under_test import InMemoryInputs, ModelUnderTest
from fuzzlens.data import ImageSet
from fuzzlens.errors import DataError, RunError
from fuzzlens.records import NO_SEED, Finding
from fuzzlens.repair.sources import common_hashes, usable_findings, why_unusable
from fuzzlens.repair.summary import RepairSubject
from fuzzlens.repair.training_data import check_accuracy, load_training_data
from fuzzlens.runs import CampaignStore, open_store
from fuzzlens.settings import CampaignSettings
from fuzzlens.settings.repair import RepairSettings

_MAX_MIXED_FINDINGS = 1000


@dataclass(frozen=True)
class RepairData:
    """The four sets of images of a repair, and the campaigns that they came from.

    Attributes:
        campaigns: the settings of one campaign of each strategy, to be run afresh after the repair.
        model_digest: the hash of the weights that those campaigns tested.
        training: the model's own training data.
        clean: the campaigns' data, without any seed that a finding in `train_findings` came from.
        train_findings, held_out: the findings that are trained on, and those that are only tested on.
    """

    campaigns: list[CampaignSettings]
    model_digest: str
    training: ImageSet
    clean: ImageSet
    train_findings: ImageSet
    held_out: ImageSet
    subject: RepairSubject
    output_settings: dict[str, str]  # with which the campaigns read the model

    @classmethod
    def gather(cls, settings: RepairSettings, *, has_begun: bool = False) -> "RepairData":
        """Load the four sets. Unless the repair `has_begun`, training data that the model contradicts is refused."""
        stores = _open_runs(settings)
        hashes = common_hashes(stores)
        tested = _open_fuzzed(stores[0], hashes["data"])
        fuzzed = tested.data
        training = load_training_data(settings, stores[0].settings, tested)
        training = training.with_account(check_accuracy(tested, training, may_refuse=not has_begun))

        usable = usable_findings(unchecked=settings.unchecked)
        findings = [finding for store in stores for finding in store.findings.select(usable)]
        rng = np.random.default_rng(settings.random_seed)
        train_findings, held_out = split_by_seed(findings, settings.findings, rng)
        unseen = np.setdiff1d(np.arange(len(fuzzed)), [finding.seed_id for finding in train_findings])
        if len(unseen) < 2:
            raise DataError(
                f"Nearly every image of {fuzzed.name} is a seed of a finding, so none is left to test on. Fuzz more."
            )
        return cls(
            campaigns=_one_per_strategy(stores),
            model_digest=hashes["model"],
            training=training,
            clean=fuzzed.subset(unseen),
            train_findings=_to_image_set(train_findings),
            held_out=_to_image_set(held_out),
            subject=RepairSubject.of_runs(stores),
            output_settings=tested.model.output_settings,
        )

    def classes_without_findings(self) -> list[int]:
        """The classes of the campaigns' data of which no finding is trained on."""
        assert self.clean.labels is not None
        assert self.train_findings.labels is not None
        return np.setdiff1d(self.clean.labels, self.train_findings.labels).tolist()

    def mixed(self) -> ImageSet:
        """The FuzzGAN paper's test set: up to 1,000 held-out findings, and twice as many real images."""
        assert self.held_out.labels is not None
        assert self.clean.labels is not None
        count = max(1, min(_MAX_MIXED_FINDINGS, len(self.held_out), len(self.clean) // 2))
        real_rows = np.random.default_rng(0).permutation(len(self.clean))[: 2 * count]
        images = np.concatenate([self.held_out.images[:count], self.clean.images[real_rows]])
        labels = np.concatenate([self.held_out.labels[:count], self.clean.labels[real_rows]])
        return ImageSet("mixed", images, labels)


def _open_runs(settings: RepairSettings) -> list[CampaignStore]:
    """Each run once, even if it is named twice, as by its id and as `latest`."""
    stores = [open_store(run, CampaignStore) for run in settings.runs]
    for store in stores:
        if reason := why_unusable(store, unchecked=settings.unchecked):
            raise RunError(reason)
    return list({store.id: store for store in stores}.values())


def _open_fuzzed(store: CampaignStore, digest: str) -> ModelUnderTest:
    """The model of a run, with the data that it drew its seeds from."""
    campaign = store.settings
    tested = ModelUnderTest.open(campaign.model_copy(update={"device": "cpu"}), InMemoryInputs(), criteria=())
    if tested.data.digest != digest:
        raise DataError(f"{campaign.data} has changed since run {store.id}. Put it back, or run a new campaign.")
    return tested


def _one_per_strategy(stores: list[CampaignStore]) -> list[CampaignSettings]:
    """The settings of each strategy's first run, in the order of their last runs. A paused repair relies on it."""
    by_strategy: dict[str, CampaignSettings] = {}
    for store in stores:
        strategy = store.settings.strategy.name
        first_settings = by_strategy.pop(strategy, store.settings)
        by_strategy[strategy] = first_settings
    return list(by_strategy.values())


def split_by_seed(
    findings: Sequence[Finding], limit: int, rng: np.random.Generator
) -> tuple[list[Finding], list[Finding]]:
    """Two shuffled halves of at most `limit` findings: one to train on, and one to hold out.

    A seed's findings all fall on one side, whichever run made them. A generated image is its own seed, and counts once.
    """
    by_origin: dict[int | bytes, list[Finding]] = {}
    for finding in findings:
        if finding.seed_id == NO_SEED:
            by_origin[finding.image.tobytes()] = [finding]
        else:
            by_origin.setdefault(finding.seed_id, []).append(finding)
    groups = list(by_origin.values())
    if len(groups) < 2:
        raise RunError("All the usable findings come from one seed, so none can be held out. Fuzz more seeds first.")

    train: list[Finding] = []
    held_out: list[Finding] = []
    for index in rng.permutation(len(groups)):
        smaller_half = min(train, held_out, key=len)
        smaller_half.extend(groups[index])
    return train[: limit // 2], held_out[: limit // 2]


def _to_image_set(findings: Sequence[Finding]) -> ImageSet:
    images = np.stack([finding.image for finding in findings])
    labels = np.array([finding.label for finding in findings])
    return ImageSet("findings", images, labels)
