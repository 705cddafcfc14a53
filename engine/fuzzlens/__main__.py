"""Where both the `fuzzlens` command and `python -m fuzzlens` start."""

import gc
import sys

_INTERRUPTED = 130  # as `ExitCode` has it, which may not have been imported yet
_OBJECTS_BETWEEN_COLLECTIONS = 50_000  # at the usual 700, collecting takes a fifth of the time of the imports


def main() -> None:
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        from fuzzlens import cli  # inside the block, since it takes long enough for a Ctrl-C to land in it

        cli.main()
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED)
    finally:
        gc.freeze()  # or Python would look through all of PyTorch's objects again as it ends


if __name__ == "__main__":
    main()
