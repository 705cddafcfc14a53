"""Understanding one finding with its model at hand: replaying, shrinking and explaining it."""
