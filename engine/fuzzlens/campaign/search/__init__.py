"""A campaign's loop, and all that it loads and keeps. Everything here needs torch."""
