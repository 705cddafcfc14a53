"""Models that give answers, and have no modules whose neurons could be read: graph files and plain functions."""
