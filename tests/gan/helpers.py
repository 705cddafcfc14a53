import os
import signal
from contextlib import contextmanager

import numpy as np
import pytest
from PIL import Image

from fuzzlens.cli import app
from fuzzlens.generators.job import GeneratorJob
from fuzzlens.runs import control, worker
from tests.helpers import noise_images


@contextmanager
def module_home(tmp_path_factory):
    """A FUZZLENS_HOME for a fixture that several tests share, since each test's own is made too late for it."""
    folder = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FUZZLENS_HOME", str(folder))
        yield folder


def save_rows(path, data, rows):
    """Write some rows of an image set as a file of its own, and return its name."""
    np.savez(path, images=data.images[rows], labels=data.labels[rows])
    return str(path)


def save_small_digits(path, mnist, rows, side):
    """Like `save_rows`, with the digits cropped to their ink and shrunk. A step of training then costs far less."""
    ink = (4, 4, 24, 24)
    digits = [Image.fromarray(image.squeeze()) for image in mnist.images[rows]]
    small = [digit.resize((side, side), Image.Resampling.BOX, ink) for digit in digits]
    np.savez(path, images=np.stack(small), labels=mnist.labels[rows])
    return str(path)


def training_on(folder, shape):
    """The settings of a training on twelve colour images."""
    np.savez(folder / "images.npz", images=noise_images(12, shape), labels=np.arange(12) % 2)
    return {"model": "cifar10-cnn", "data": str(folder / "images.npz"), "referee": "none", "device": "cpu"}


def work_until_paused(store, last_step):
    """Work on a run whose job commits after every step, and pause it so that `last_step` is the last one done."""

    def pause_before_the_last_step():
        if store.last_step() == last_step - 1:  # the step that follows a commit is always done
            control.pause(store)

    worker.work(store, watch=pause_before_the_last_step)


def run_command_until_killed(arguments, steps_done):
    """Run a training's command in this process, and `kill -9` it once it has committed so many steps."""
    advance = GeneratorJob.advance

    def advance_and_die(training):
        values = advance(training)
        if training.steps_done == steps_done:
            os.kill(os.getpid(), signal.SIGKILL)
        return values

    GeneratorJob.commit_seconds = 0
    GeneratorJob.advance = advance_and_die
    app(arguments)
