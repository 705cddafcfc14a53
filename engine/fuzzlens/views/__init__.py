"""What a result shows, as a `View`, and one renderer of it for each medium."""
