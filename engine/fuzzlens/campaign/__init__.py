"""The one loop, the parts it is built from, and running it against a store."""
