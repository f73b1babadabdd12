"""CSV as people save it: its `layout`, a `body` that has every row once, and the `format`."""
