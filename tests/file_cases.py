"""Small files for the tests of reading and writing."""

import gzip
from pathlib import Path

import polars as pl
import pytest

from polars_scale.scheduler.table import Table


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(name, content):
    """Write bytes, text (packed if the name says so), or a dict of columns as Parquet."""
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, dict):
        pl.DataFrame(content).write_parquet(path)
    elif isinstance(content, bytes):
        path.write_bytes(content)
    else:
        data = content.encode()
        path.write_bytes(gzip.compress(data, 1) if path.suffix == ".gz" else data)
    return path


def values(source, **options):
    """The column x, as a fit or a score reads it."""
    with Table("test", source, read_options=options) as table:
        table.schema(["x"])
        parts = (part.read(pl.LazyFrame.collect, ["x"]) for part in table.partitions)
        return [value for part in parts for value in part["x"]]
