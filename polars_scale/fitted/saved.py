"""A scaler as names and numbers. docs/saved-format.md describes the layout."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from polars_scale import arguments
from polars_scale.errors import SavedScalerError
from polars_scale.fitted import document
from polars_scale.fitted.groups import UNSEEN, Groups
from polars_scale.fitted.steps import ENDS, FittedStep
from polars_scale.kernels.indices import offsets_of
from polars_scale.kernels.rows import Array
from polars_scale.kernels.segments import Segments
from polars_scale.key_index import KeyIndex
from polars_scale.statistics.running import RESIDUALS, Running, names_in
from polars_scale.transforms.base import Statistics, Transform
from polars_scale.transforms.catalog import TRANSFORMS
from polars_scale.transforms.learning import are_finite

_INTEGERS = [getattr(pl, f"{u}Int{bits}") for u in ("", "U") for bits in (8, 16, 32, 64, 128)]
_PLAIN_KEYS = [
    pl.String,
    pl.Boolean,
    pl.Float16,
    pl.Float32,
    pl.Float64,
    pl.Date,
    pl.Time,
    *_INTEGERS,
]
_KEY_TYPES: dict[str, tuple[Any, tuple[str, ...]]] = {
    **{kind.__name__: (kind, ()) for kind in _PLAIN_KEYS},
    "Datetime": (pl.Datetime, ("time_unit", "time_zone")),
    "Duration": (pl.Duration, ("time_unit",)),
    "Decimal": (pl.Decimal, ("precision", "scale")),
}
_NEVER_NEGATIVE = (
    "count",
    "mean_abs",
    "std",
    "range",
    "max_abs",
    "iqr",
    "mad",
    "norm",
    "noise",
    "weight",
)


def to_content(steps: Sequence[FittedStep], groups: Groups | None) -> dict[str, Any]:
    """A scaler's parts as JSON values."""
    keys = map(_write_key, groups.by, groups.known.columns) if groups else ()
    return {
        "unseen": groups.unseen if groups else "raise",
        "unfitted": "raise" if groups and groups.raises_if_unfitted else "null",
        "min_group_size": groups.min_size if groups else 1,
        "by": list(keys),
        "steps": list(map(_write_step, steps)),
    }


def read(source: Path | bytes) -> tuple[list[FittedStep], Groups | None]:
    """A scaler's parts from a file or from its text, each of them checked."""
    try:
        content = _migrated(*document.decode(source))
        unseen, unfitted, min_size, by, steps = _members(
            content, unseen=str, unfitted=str, min_group_size=int, by=list, steps=list
        )
        arguments.choice("unseen", unseen, UNSEEN)
        arguments.choice("unfitted", unfitted, ("raise", "null"))
        arguments.integer("min_group_size", min_size, 1)
        keys = pl.DataFrame(dict(map(_read_key, by))) if by else None
        _expect(keys is None or keys.width == len(by), "a key column is repeated")
        _expect(keys is None or not keys.is_duplicated().any(), "a key is repeated")
        _expect(bool(steps), "it has no steps")
        n_rows = 1 if keys is None else keys.height + 1
        fitted = [_read_step(step, n_rows) for step in steps]
    except (ValueError, TypeError, OverflowError, pl.exceptions.PolarsError) as error:
        origin = source if isinstance(source, Path) else "the text"
        raise SavedScalerError(f"cannot load {origin}: {error}") from None
    return fitted, None if keys is None else Groups(
        KeyIndex(keys), unseen, unfitted == "raise", min_size
    )


def _migrated(version: int, content: Any) -> Any:
    """The content of an older file, as the current version holds it."""
    if version == 1:  # A group with no fitted values gave null, whatever `unseen` said.
        _members(content, unseen=str, by=list, steps=list)
        steps = [
            step | {"summaries": {}, "running": {}, "training": {}} for step in content["steps"]
        ]
        for step in steps:
            if step.get("scaler") in ("bin_uniform", "bin_quantile", "bin_kmeans"):
                step["options"] = step.get("options", {}) | {"digits": None}
        return content | {"unfitted": "null", "min_group_size": 1, "steps": steps}
    return content


def _write_key(name: str, key: pl.Series) -> dict[str, Any]:
    kind = key.dtype.base_type().__name__
    text = (key.to_physical() if key.dtype.is_temporal() else key).cast(pl.String)
    options = {option: getattr(key.dtype, option) for option in _KEY_TYPES[kind][1]}
    return {"name": name, "type": kind, "options": options, "values": text.to_list()}


def _read_key(entry: Any) -> tuple[str, pl.Series]:
    name, kind, options, values = _members(entry, name=str, type=str, options=dict, values=list)
    make, names = _KEY_TYPES[arguments.choice("a key's type", kind, _KEY_TYPES)]
    dtype = make(*_members(options, **dict.fromkeys(names, object)))
    _expect(set(map(type, values)) <= {str, type(None)}, "keys must be text or null")
    text = pl.Series(values, dtype=pl.String)
    if dtype == pl.Boolean:
        return name, text.replace_strict({"true": True, "false": False}).cast(dtype)
    return name, (text.cast(pl.Int64) if dtype.is_temporal() else text).cast(dtype)


def _write_step(step: FittedStep) -> dict[str, Any]:
    options = dataclasses.asdict(step.transform)
    return {
        "scaler": step.transform.name,
        "options": {name: list(v) if isinstance(v, tuple) else v for name, v in options.items()},
        "columns": step.columns,
        "vector": step.vector,
        "statistics": {name: _write_numbers(v) for name, v in step.statistics.items()},
        "summaries": {name: _write_numbers(v) for name, v in step.summaries.items()},
        "running": _write_running(step),
        "training": step.training,
    }


def _read_step(entry: Any, n_rows: int) -> FittedStep:
    name, options, columns, vector, saved, kept, running, training = _members(
        entry,
        scaler=str,
        options=dict,
        columns=list,
        vector=list,
        statistics=dict,
        summaries=dict,
        running=dict,
        training=dict,
    )
    kind = TRANSFORMS[arguments.choice("a scaler", name, TRANSFORMS)]
    _members(options, **{field.name: object for field in dataclasses.fields(kind)})
    transform = kind(**options)
    _expect(set(map(type, columns)) == {str}, f"the columns of {name} must be names")
    _expect(len(set(columns)) == len(columns), f"{name} repeats a column")
    allowed = set(transform.vector_of(dict.fromkeys(columns, pl.Float64())))
    _expect(len(allowed.intersection(vector)) == len(vector), f"{name} has a wrong vector")
    length = n_rows * len(columns)
    statistics = _read_statistics(transform, saved, length)
    _members(kept, **dict.fromkeys(ENDS if kept else (), list))
    summaries = {key: _read_numbers(key, values, length) for key, values in kept.items()}
    _expect(are_finite(statistics | summaries), f"a summary of {name} is missing or not finite")
    _members(training, **{role: int for role in ("fit_on", "weights") if role in training})
    step = FittedStep(transform, columns, vector, statistics, summaries, {}, training)
    return dataclasses.replace(step, running=_read_running(step, running)) if running else step


def _of_own_groups(step: FittedStep, name: str) -> Array:
    """A statistic without the entries for unseen groups, as a running summary is laid out."""
    entries: Array = step.statistics[name].reshape(len(step.columns), -1)
    return entries[:, : max(step.n_groups - 1, 1)].ravel()


def _write_running(step: FittedStep) -> dict[str, Any]:
    """Most lists repeat a statistic or one number. They are written as its name, or that number."""
    written: dict[str, Any] = {}
    for name, values in step.running.items():
        counted = slice(None) if name == "count" else step.running["count"] > 0
        twin, own = "count" if name == "weight" else name, values[counted]
        if twin in step.statistics and np.array_equal(own, _of_own_groups(step, twin)[counted]):
            written[name] = twin
        elif (own == own[:1]).all() or np.isnan(own).all():
            (written[name],) = _write_numbers(own[:1]) or [None]
        else:
            written[name] = _write_numbers(values)
    return written


def _read_running(step: FittedStep, saved: dict[str, Any]) -> Running:
    kind = step.transform.summary_kind
    if kind is None or not step.statistics:
        raise ValueError(f"{step.transform.name} can have no running summary")
    names = [*names_in(kind), *(name for name in RESIDUALS.values() if name in saved)]
    _members(saved, **dict.fromkeys(names, object))
    running, length = {}, len(_of_own_groups(step, "count"))
    for name, value in saved.items():
        if isinstance(value, str):
            is_known = value in step.statistics and value == ("count" if name == "weight" else name)
            _expect(is_known, f"the running {name} names a wrong statistic")
            running[name] = _of_own_groups(step, value).astype(int if name == "count" else float)
        elif isinstance(value, list):
            running[name] = _read_numbers(name, value, length, whole=name == "count")
        else:
            running[name] = _read_numbers(name, [value], 1, whole=name == "count").repeat(length)
    measured = {name: values for name, values in running.items() if name not in ENDS}
    _expect(are_finite(measured), f"a running summary of {step.transform.name} is not finite")
    return running


def _write_numbers(value: Array | Segments) -> Any:
    if isinstance(value, Segments):
        return {"lengths": value.lengths.tolist(), "values": value.values.tolist()}
    return pl.Series(value, nan_to_null=True).to_list()


def _read_numbers(name: str, values: Any, length: int, *, whole: bool = False) -> Array:
    kinds = {int} if whole else {int, float, type(None)}
    is_list = isinstance(values, list) and len(values) == length and set(map(type, values)) <= kinds
    _expect(is_list, f"{name} must be a list of {length} {'integers' if whole else 'numbers'}")
    numbers = np.array(values, np.int64 if whole else np.float64)
    _expect(not ((whole or name in _NEVER_NEGATIVE) and (numbers < 0).any()), f"{name} is negative")
    return numbers


def _read_statistics(transform: Transform, saved: dict[str, Any], n_rows: int) -> Statistics:
    names = [*["count"] * bool(transform.statistic_names), *transform.statistic_names]
    names += [name for name in transform.optional if name in saved]
    statistics: Statistics = {}
    for name, value in zip(names, _members(saved, **dict.fromkeys(names, object)), strict=True):
        if name not in transform.lists:
            statistics[name] = _read_numbers(name, value, n_rows, whole=name == "count")
            continue
        lengths, values = _members(value, lengths=list, values=list)
        sizes = _read_numbers("lengths", lengths, n_rows, whole=True)
        statistics[name] = entries = Segments(
            _read_numbers(name, values, sum(lengths)), offsets_of(sizes)
        )
        in_order = (entries.values[1:] >= entries.values[:-1]) | (entries.positions[1:] == 0)
        _expect(bool(in_order.all()), f"{name} must not decrease")
        _expect(
            name != "knots" or bool(sizes[statistics["count"] > 0].all()), "a group has no knots"
        )
    _expect(are_finite(statistics), f"a statistic of {transform.name} is missing or not finite")
    return statistics


def _members(entry: Any, /, **kinds: type) -> list[Any]:
    """The members of an object, which must be exactly these, of these types."""
    _expect(
        isinstance(entry, dict) and entry.keys() == kinds.keys(),
        f"expected an object with the members {list(kinds)}",
    )
    for name, kind in kinds.items():
        _expect(isinstance(entry[name], kind), f"{name} must be a JSON {kind.__name__}")
    return [entry[name] for name in kinds]


def _expect(holds: bool, problem: str) -> None:
    if not holds:
        raise ValueError(problem)
