"""Real processes that start in a moment: each is forked from a server that has imported the engine already."""

import multiprocessing
import os
import runpy
import signal
import sys

MAIN_MODULE = sys.modules["__main__"]
CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(
    ["fuzzlens.cli", "fuzzlens.features", "fuzzlens.repair.job", "fuzzlens.generators.job", "torch._dynamo"]
)


class WithEnvironment(type(CONTEXT)):
    """The same context, whose processes get the environment of the moment, and not the server's."""

    def Process(self, target, args):
        # AppTest leaves a page behind as `__main__`, which the new process would run.
        sys.modules["__main__"] = MAIN_MODULE
        return CONTEXT.Process(target=_enter, args=(dict(os.environ), target, args))


def fork(target, *arguments):
    process = WithEnvironment().Process(target, arguments)
    process.start()
    return process


def _enter(environment, target, arguments):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell makes its background jobs ignore Ctrl-C
    os.environ.clear()
    os.environ.update(environment)
    target(*arguments)


def program(path):
    runpy.run_path(path, run_name="__main__")


def command(arguments, folder, outputs):
    from fuzzlens.cli import main

    os.chdir(folder)
    for number, path in enumerate(outputs, start=1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), number)
    sys.argv = ["fuzzlens", *arguments]
    main()


def work(run_id, commit_seconds=None, grace=None):
    from fuzzlens.campaign.search.loop import Campaign
    from fuzzlens.runs import watchdog, worker
    from fuzzlens.runs.catalogue import open_store
    from fuzzlens.training.job import TrainingJob

    if commit_seconds is not None:
        Campaign.commit_seconds = TrainingJob.commit_seconds = commit_seconds
    if grace:
        watchdog.GRACE_SECONDS = watchdog.SILENCE_SECONDS = grace
    worker.work(open_store(run_id), own_process=True)
