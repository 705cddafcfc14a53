"""The functions that put images through a model: `fuzz`, `measure` and `check`."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from fuzzlens.api.arguments import split_inputs, with_plain_paths
from fuzzlens.api.progress import progress_bar, work
from fuzzlens.api.run import Run
from fuzzlens.records import Measurement
from fuzzlens.runs import create_run
from fuzzlens.settings import Budget, CampaignSettings, files
from fuzzlens.settings.criteria import CriterionSettings
from fuzzlens.worker.cores import sharing_cores

if TYPE_CHECKING:
    from fuzzlens.health.results import Health


def fuzz(
    model: Any,
    images: Any,
    labels: Any = None,
    *,
    preset: str | os.PathLike[str] | None = None,
    profile_data: Any = None,
    referee: Any = None,
    peers: Sequence[Any] = (),
    referee_data: Any = None,
    **settings: Any,
) -> Run:
    """Run a campaign in this process. It is stored, so the dashboard shows it too.

    Args:
        model: a `torch.nn.Module` or any other callable that takes `[N, C, H, W]` floats in [0, 1], or a name or a
            path as on the command line. A module is copied, never changed.
        images: an array or tensor of bytes or of floats in [0, 1], a `Dataset` or `DataLoader`, a name or path.
        labels: a class per image. Without labels, the model's own predictions stand in.
        preset: a preset's name or a TOML file, which the other arguments override.
        profile_data: images for the neurons' usual ranges, given like `images`.
        referee: a second model, given like `model`; `"learn"`, to fit one from labelled images; or `"none"`.
        referee_data: the images that the referee learns from or is calibrated on: a name, a path, or
            `(images, labels)`.
        peers: DeepXplore's other models, each given like `model`.
        **settings: any field of `CampaignSettings`. `inputs`, `passes`, `seconds` and `coverage` make the budget.
            `mutators` may hold functions and torchvision transforms.
    """
    from fuzzlens.campaign.judged_campaign import new_campaign

    names, objects = split_inputs(
        model, images, labels, profile_data=profile_data, referee=referee, peers=peers, referee_data=referee_data
    )
    preset_values = files.read_values(os.fspath(preset)) if preset else {}
    changes = names | _with_budget(with_plain_paths(settings))
    chosen = CampaignSettings.build(files.override(preset_values, changes))
    chosen.require_same_task()
    # The campaign is built first, so that impossible settings leave no run behind.
    with progress_bar() as bar, sharing_cores():
        campaign = new_campaign(chosen, objects, bar)
    store = create_run(chosen)
    work(store, campaign)
    return Run(store)


def _with_budget(values: dict[str, Any]) -> dict[str, Any]:
    """The values, with any of `inputs`, `passes`, `seconds` and `coverage` gathered into a `budget`."""
    budget = {key: value for key, value in values.items() if key in Budget.model_fields}
    others = {key: value for key, value in values.items() if key not in budget}
    if budget:
        others["budget"] = budget
    return others


def measure(
    model: Any,
    images: Any,
    labels: Any = None,
    *,
    criteria: str | Sequence[str | CriterionSettings] | None = None,
    profile_data: Any = None,
    **settings: Any,
) -> Measurement:
    """The coverage of `images`, with nothing mutated or stored. The arguments are those of `fuzz`.

    `criteria` are spelt as on the command line. The default is five, or the two of them that need no profile.
    """
    from fuzzlens.campaign.model_under_test import ModelUnderTest

    names, objects = split_inputs(model, images, labels, profile_data=profile_data)
    values = names | with_plain_paths(settings)
    if criteria:
        values["criteria"] = criteria
    chosen = CampaignSettings.build(values)
    chosen.require_same_task()
    tested = ModelUnderTest.open(chosen, objects, chosen.criteria)
    with progress_bar() as bar:
        return replace(tested.measure(chosen.criteria, chosen.layers, bar), tested=tested.facts)


def check(
    model: Any, images: Any, labels: Any = None, *, referee: Any = None, referee_data: Any = None, **settings: Any
) -> "Health":
    """Whether a model is fit to fuzz on these images, as `fuzzlens check` reports it. The arguments are `fuzz`'s."""
    from fuzzlens.health.examination import check_health

    names, objects = split_inputs(model, images, labels, referee=referee, referee_data=referee_data)
    chosen = CampaignSettings.build(names | with_plain_paths(settings))
    with progress_bar() as bar:
        return check_health(chosen, objects, bar)
