import numpy as np

import fuzzlens
from fuzzlens.records import RunState
from fuzzlens.runs.catalogue import create_run
from fuzzlens.scorecards.results import ScorecardResults
from fuzzlens.scorecards.settings import ScorecardSettings
from fuzzlens.sweep.store import Answers, SweepSetup, SweptCondition


def scorecard(model="lenet5", data="mnist:test", labels=None, **values):
    defaults = {"device": "cpu", "images": 100, "conditions": ["fog", "translate"]}
    return fuzzlens.scorecard(model, data, labels, **(defaults | values))


def stored_answers(store):
    return Answers.joined(list(store.answers(store.last_step())))


def results_of(is_right, conditions, labels=None, classes=10, is_imagenet=False, side=224):
    """The results of a model that is right where the bool `[images, columns]` says so, and else says the next class."""
    images = len(is_right)
    if labels is None:
        labels = np.arange(images) % classes
    predictions = np.where(is_right, labels[:, None], (labels[:, None] + 1) % classes)
    setup = SweepSetup(
        device="cpu",
        batch_size=1,
        image_shape=(side, side, 3),
        images=images,
        classes=classes,
        class_names=[],
        is_labelled=True,
        is_imagenet=is_imagenet,
        conditions=[SweptCondition(name, name, name, "Noise", list("12345")) for name in conditions],
        fill="black",
        hashes={},
        versions={},
    )
    store = create_run(ScorecardSettings(conditions=tuple(conditions)))
    answers = Answers(np.arange(images), labels.astype(np.int32), predictions.astype(np.int32))
    for step, new_answers in ((0, []), (images, [answers])):
        point = {"step": step, "steps": images, "stage": "Measuring", "seconds": 1.0, "remaining": 0}
        store.commit(setup=setup, point=point, answers=new_answers, clean_images={}, state=RunState.FINISHED, reason="")
    return ScorecardResults.require(store)
