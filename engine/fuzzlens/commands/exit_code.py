"""The codes with which a command exits, which a script can rely on."""

from enum import IntEnum


class ExitCode(IntEnum):
    OK = 0
    RUN_FAILED = 1
    BAD_INPUT = 2
    GATE_FAILED = 3  # such as more findings than --max-findings allows
    INTERRUPTED = 130  # by Ctrl-C
