"""One script a page. They lay things out; the engine does the work."""
