"""The columns of a table, from what each of its partitions shows."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import polars as pl

from polars_scale.files.formats.base import Description
from polars_scale.files.sources import FilePartition, Partition
from polars_scale.files.survey import Survey


class TableColumns(NamedTuple):
    """The type of each column, and for text columns the survey of their cells in all files."""

    schema: pl.Schema
    surveys: dict[str, Survey]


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
    surveys: dict[str, Survey] = {}
    units: dict[str, dict[str, str]] = defaultdict(dict)
    may_be_numbers = set()
    for part, (stored, own_surveys) in described:
        if isinstance(part, FilePartition):
            with part.naming_errors():
                part.adopt_names([*named, *types])
                keys = {name: key.dtype for name, key in part.keys_in_path.items()}
            names = {own: name for name, own in part.own_names.items()}
            stored = {names.get(name, name): dtype for name, dtype in stored.items()} | keys
            may_be_numbers |= stored.keys() - keys.keys() if part.is_text else set()
            for own, survey in own_surveys.items():
                name = names.get(own, own)
                surveys[name] = surveys[name].merged(survey) if name in surveys else survey
                stored[name] = pl.Null()
                for unit in survey.units or [""] * bool(survey.numbers):
                    units[name].setdefault(unit, part.name)
        for name, dtype in stored.items():
            types[name] = _wider(types[name], dtype) if name in types else dtype

    for name, survey in surveys.items():
        types[name] = _wider(types[name], survey.dtype)
    for name in may_be_numbers.intersection(numbers):
        if types[name] in (pl.String, pl.Null):
            types[name] = surveys[name].number_type if name in surveys else pl.Float64()
    conflicts = {name: error for name in units if (error := _unit_conflict(name, units[name]))}
    for part, _ in described:
        if isinstance(part, FilePartition):
            part.conflicts = conflicts
    for part, _ in described if thorough else ():
        if isinstance(part, FilePartition) and part.is_csv:
            part.format.table_types = {part.own_names.get(n, n): t for n, t in types.items()}
    return TableColumns(pl.Schema(types, check_dtypes=False), surveys)


def _wider(a: pl.DataType, b: pl.DataType) -> pl.DataType:
    """Numbers win over text, so that reading the text is an error and no column is passed over."""
    if a == pl.Null or (a == pl.String and b.is_numeric()):
        return b
    return b if a.is_integer() and (b.is_float() or b == pl.Int128) else a


def _unit_conflict(name: str, files: Mapping[str, str]) -> str | None:
    """How files disagree. A file that mixes units itself names the rows when it is read."""
    units = sorted(unit for unit in files if unit or "%" in files)
    if len({files[unit] for unit in units}) <= 1:
        return None
    found = " and ".join(f"{unit or 'none'} in {files[unit]}" for unit in units)
    return f"column {name!r} mixes units: {found}; write all of its numbers in one unit"
