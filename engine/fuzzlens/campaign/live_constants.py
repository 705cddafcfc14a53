"""What a new run stores so that Live can show the inside of its model without loading it."""

import numpy as np

from fuzzlens.campaign import gaps, painting
from fuzzlens.campaign.gap_search import compare_with_training, with_training_data
from fuzzlens.campaign.search.inputs import CampaignInputs
from fuzzlens.inside.scene import Naming, portrait
from fuzzlens.loading.objects import InMemoryInputs
from fuzzlens.progress import ProgressCallback
from fuzzlens.records import Arrays


def live_constants(inputs: CampaignInputs, objects: InMemoryInputs, on_progress: ProgressCallback) -> dict[str, Arrays]:
    """One image's feature maps and, if the run only measures, the comparison with the training images."""
    tested = inputs.tested
    if not tested.model.layers:
        return {}
    seeds = inputs.seeds
    image, label = (seeds[0].image, seeds[0].label) if seeds else (tested.data.images[:1][0], None)
    constants = {painting.CONSTANTS: portrait(tested.model, image, Naming(tested.data.class_names, label))}
    if inputs.settings.budget.coverage_only and seeds:
        tested = with_training_data(tested, inputs.settings, objects)
        rows = np.array([seed.id for seed in inputs.drawn])  # the misread ones too, or hard images would seem a gap
        if comparison := compare_with_training(tested, inputs.criteria, rows, len(seeds), on_progress):
            constants[gaps.CONSTANTS] = comparison.as_arrays()
    return constants
