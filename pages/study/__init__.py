"""The Studies view of Compare."""
