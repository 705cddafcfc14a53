"""The Scorecard page and its views."""
