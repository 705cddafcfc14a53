"""The dashboard. Each page is a folder whose `page.py` lays out the views beside it; the engine does the work."""
