"""The columns of a table, from what each of its partitions shows."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import NamedTuple

import polars as pl

from polars_scale.files.formats.base import Description
from polars_scale.files.sources import FilePartition, Partition
from polars_scale.files.survey import Survey


class TableColumns(NamedTuple):
    """The type of each column, and for text columns the survey of their cells in all files."""

    schema: pl.Schema
    surveys: dict[str, Survey]
    identifiers: list[str]
    """Folder keys, and a pandas index."""


def agree_on_columns(
    described: Sequence[tuple[Partition, Description]],
    named: list[str],
    numbers: list[str],
    *,
    thorough: bool,
) -> TableColumns:
    """Give each column one name and one type, and tell the files of them.

    A column is spelled as the caller `named` it, or else as the first partition that has it does.
    """
    types: dict[str, pl.DataType] = {}
    surveys: dict[str, dict[str, Survey]] = defaultdict(dict)
    in_text: set[str] = set()
    files = [part for part, _ in described if isinstance(part, FilePartition)]
    # Quotes tell text from numbers only in a table that has some numbers outside them.
    if all(own.quoted for _, own in described):
        described = [(part, Description(own.stored, dict(own.quoted))) for part, own in described]
    for part, description in described:
        stored = description.stored
        if isinstance(part, FilePartition):
            stored, own_surveys, _ = part.adopt_names([*named, *types], description)
            in_text.update(stored.keys() - part.keys_in_path.keys() if part.is_text else ())
            for name, survey in own_surveys.items():
                surveys[name][part.name], stored[name] = survey, pl.Null()
        for name, dtype in stored.items():
            types[name] = _wider(types[name], dtype) if name in types else dtype

    merged = {name: reduce(Survey.merged, own.values()) for name, own in surveys.items()}
    types |= {name: _wider(types[name], survey.dtype) for name, survey in merged.items()}
    for name in in_text.intersection(numbers):
        if types[name] in (pl.String, pl.Null):
            types[name] = merged.get(name, Survey()).number_type
    conflicts = {n: _unit_conflict(n, surveys[n]) for n in merged if len(merged[n].units) > 1}
    for file in files:
        file.conflicts = {name: message for name, message in conflicts.items() if message}
        if thorough and file.is_csv:
            file.format.table_types = {file.own_names.get(n, n): t for n, t in types.items()}
    identifiers = list(dict.fromkeys(name for file in files for name in file.identifiers))
    return TableColumns(pl.Schema(types, check_dtypes=False), merged, identifiers)


def _wider(a: pl.DataType, b: pl.DataType) -> pl.DataType:
    """Numbers win over text, so that reading the text is an error and no column is passed over."""
    if a == pl.Null or (a == pl.String and b.is_numeric()):
        return b
    return b if a.is_integer() and (b.is_float() or b == pl.Int128) else a


def _unit_conflict(name: str, surveys: Mapping[str, Survey]) -> str | None:
    """How files disagree. A file that mixes units itself names the rows when it is read."""
    if any(len(survey.units) > 1 for survey in surveys.values()):
        return None
    files = {max(own.units, default="none"): file for file, own in surveys.items() if own.numbers}
    found = " and ".join(f"{unit} in {file}" for unit, file in files.items())
    return f"column {name!r} mixes units: {found}; write all of its numbers in one unit"
