"""Scripts that write parts of the docs. Run them as `python -m tools.NAME`."""
