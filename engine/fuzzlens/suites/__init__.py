"""The file format of a suite, which holds frozen findings."""
