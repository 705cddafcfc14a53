from fuzzlens.cli import main

main()
