"""The types that CSV columns take in a format that has types."""

from collections.abc import Collection, Sequence
from pathlib import Path

import polars as pl

from polars_scale.errors import DataError
from polars_scale.files.formats.columnar import ArrowFormat
from polars_scale.files.outputs import Output
from polars_scale.files.schema import TableColumns
from polars_scale.files.sources import last_key_folders, partitions_of


def converted_types(
    columns: TableColumns, outputs: Sequence[Output], replaced: Collection[str]
) -> dict[str, pl.DataType]:
    """The columns that become numbers or Booleans, since they lose nothing by it.

    Outputs that join a partitioned table take its types, or no reader could read it whole.
    """
    surveys = {name: own for name, own in columns.surveys.items() if name not in replaced}
    types = {
        name: dtype if name not in surveys or surveys[name].is_lossless else pl.String()
        for name, dtype in columns.schema.items()
        if name not in replaced and name not in outputs[0].source.keys_in_path
    }
    if path := _other_partition(outputs):
        stored = partitions_of(path, None)[0].describe(thorough=False).stored
        for name in (n for n in surveys if n in types and stored.keys() >= types.keys()):
            own, other = types[name], stored[name]
            widens = own == pl.Int64 and other == pl.Float64 and not surveys[name].has_long_integers
            if not (widens or own in (other, pl.Null) or other == pl.String):
                raise DataError(
                    f"column {name!r} is {own} in this source, but {other} in {path}. Transform "
                    "all partitions in one call, or give the column one type in every call with "
                    f'read_options={{"schema_overrides": {{{name!r}: pl.{own}}}}}'
                )
            types[name] = other
    return {name: own for name, own in types.items() if own.is_numeric() or own == pl.Boolean}


def _other_partition(outputs: Sequence[Output]) -> Path | None:
    """A file of the outputs' partitioned table that this job does not write."""
    _, path, file_type = outputs[0]
    keys = last_key_folders(path.parent)
    if not keys or not issubclass(file_type.format, ArrowFormat):
        return None
    ours = {output.path for output in outputs}
    found = path.parents[len(keys)].glob("*=*/" * len(keys) + f"[!._]*{path.suffix}")
    return min((own for own in found if own not in ours), default=None)
