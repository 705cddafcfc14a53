"""`python -m fuzzlens` is the same as the `fuzzlens` command."""

from fuzzlens.cli import main

if __name__ == "__main__":
    main()
