"""Where both the `fuzzlens` command and `python -m fuzzlens` start."""

import sys

_INTERRUPTED = 130  # as `ExitCode` has it, which may not have been imported yet


def main() -> None:
    try:
        from fuzzlens import cli  # inside the block, since it takes long enough for a Ctrl-C to land in it

        cli.main()
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED)


if __name__ == "__main__":
    main()
