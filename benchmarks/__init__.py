"""What measures the figures in the docs, and the recipes behind the bundled files."""
