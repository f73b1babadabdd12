"""The command line: a thin layer over `fit`, `transform_files`, `score` and `profile`."""

from polars_scale.cli.commands import run

__all__ = ["run"]
