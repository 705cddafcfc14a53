"""Runs in sentences, colours and commands, the same for the terminal, the pages and the report. It needs no torch."""
