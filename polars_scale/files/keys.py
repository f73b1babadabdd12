"""Keys as values: the type that text stands for, and the same key in another type."""

import re
from typing import Any

import polars as pl

from polars_scale.errors import DataError
from polars_scale.files.numbers import MISSING_MARKERS

_TEXT = (pl.String, pl.Categorical, pl.Enum)
_OTHER_KEYS = (pl.Boolean, pl.Date, pl.Datetime, pl.Time, pl.Duration)
_TIMES = (pl.Date(), pl.Datetime("us"), pl.Datetime("us", "UTC"), pl.Time())
_INTEGERS = (pl.Int64(), pl.Int128())


def is_key_type(dtype: pl.DataType) -> bool:
    """Whether keys of this type can be kept and saved."""
    return dtype in _TEXT or dtype == pl.Null or dtype.is_numeric() or dtype in _OTHER_KEYS


def key_type(name: str, dtype: pl.DataType) -> pl.DataType:
    """The type that keys are kept in."""
    if not is_key_type(dtype):
        raise DataError(
            f"cannot group by column {name!r} of type {dtype}; cast it to text or a number"
        )
    return pl.String() if dtype in _TEXT or dtype == pl.Null else dtype


def as_key(
    name: str, given: pl.Series, known: pl.Series, *, is_text: bool
) -> tuple[pl.Series, Any]:
    """`given` in the type of the known keys, and where that kept its value (True: everywhere).

    `is_text` says that the given keys are a file's text, which may stand for any type.
    """
    have, want = given.dtype, known.dtype
    if have == pl.String and is_text and want == pl.String:
        return _spelled_as(given, known), True
    if have == pl.String and (is_text or want.is_temporal()):
        keys, intact = _converted(given, want)
        if want.is_temporal() and not intact.all():
            _require_iso(name, given.filter(~intact))
        return keys, intact.to_numpy()
    if have == want:
        return given, True
    if have in _TEXT and want == pl.String:
        return given.cast(want), True
    if have == pl.Null or known.null_count() == len(known):
        return known.clear(len(given)), given.is_null().to_numpy()
    if have.is_temporal() and want == pl.String:  # NDJSON holds dates and times as text
        values, is_missing = parse_keys(known, have)
        if (values.is_not_null() | is_missing).all() and values.is_unique().all():
            keys = given.replace_strict(values, known, default=None, return_dtype=want)
            return keys, (keys.is_not_null() | given.is_null()).to_numpy()
    if not are_comparable(have, want):
        raise DataError(
            f"key column {name!r} has type {have}, but had type {want} in the fit; cast it"
        )
    keys, intact = _converted(given, want)
    return keys, intact.to_numpy()


def in_one_type(name: str, parts: list[pl.Series], *, has_text: bool) -> list[pl.Series]:
    """The keys of several partitions, in a type that keeps every value.

    With `has_text`, the parts that are text come from CSV files, and may stand for any type.
    """
    # A partition with only null keys has no say in their type.
    types = sorted({part.dtype for part in parts if part.null_count() < len(part)}, key=str)
    if len(types) <= 1:
        dtype = (types or [parts[0].dtype])[0]
        return [
            own if own.dtype == dtype else pl.Series([None] * len(own), dtype=dtype)
            for own in parts
        ]
    if pl.String in types and not has_text:
        raise DataError(f"key column {name!r} is text in only some partitions; cast it")
    types = [dtype for dtype in types if dtype != pl.String]
    if all(own == types[0] or are_comparable(own, types[0]) for own in types):
        empty = (pl.DataFrame(schema={"": dtype}) for dtype in types)
        for dtype in dict.fromkeys([pl.concat(empty, how="vertical_relaxed").dtypes[0], *types]):
            pairs = [_converted(part, dtype) for part in parts]
            if all(intact.all() for _, intact in pairs):
                return [keys for keys, _ in pairs]
        part, (_, intact) = next(p for p in zip(parts, pairs, strict=True) if not p[1][1].all())
        raise DataError(
            f"key column {name!r} holds {part.filter(~intact)[0]!r}, which is not of type {dtype} "
            "as in other partitions; cast it to one type"
        )
    raise DataError(f"key column {name!r} has the types {types} in different partitions; cast it")


def _converted(keys: pl.Series, dtype: pl.DataType) -> tuple[pl.Series, pl.Series]:
    """Keys in another type, and where that kept their value."""
    if keys.dtype == pl.String:
        values, is_missing = parse_keys(keys, dtype)
        return values, values.is_not_null() | is_missing
    values = keys.cast(dtype, strict=False)
    return values, values.cast(keys.dtype, strict=False).eq_missing(keys)


def are_comparable(a: pl.DataType, b: pl.DataType) -> bool:
    """Whether keys of two different types can be equal."""
    days = (pl.Date, pl.Datetime)
    return (
        (a.is_numeric() and b.is_numeric())
        or (a in days and b in days and _is_zoned(a) == _is_zoned(b))
        or a.base_type() is b.base_type() is pl.Duration
    )


def parse_keys(cells: pl.Series, dtype: pl.DataType) -> tuple[pl.Series, pl.Series]:
    """Cells as keys of a type (null if they are not), and which cells are missing.

    Among text keys, "NA" is a name like any other.
    """
    text = cells.str.strip_chars()
    is_missing = text.is_in([""] if dtype == pl.String else MISSING_MARKERS).fill_null(True)
    text = text.set(is_missing, None)
    keys = _from_text(text, dtype)
    if dtype.is_numeric() and keys.null_count() > text.null_count():  # such as 1.0, or 1,5
        floats = text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
        same = floats.cast(dtype, strict=False)
        keys = keys.fill_null(same.set((same != floats).fill_null(False), None))
    return keys, is_missing


def typed_keys(cells: pl.Series) -> pl.Series:
    """Keys as numbers, Booleans, dates or times if that loses none of their text; else as text."""
    text = cells.str.strip_chars().str.to_lowercase()
    for dtype in (*_INTEGERS, pl.Float64(), pl.Boolean(), *_TIMES):
        keys, is_missing = parse_keys(cells, dtype)
        # A time has several ISO spellings, and none of them carries more than the value.
        kept = keys.is_not_null() if dtype in _TIMES else keys.cast(pl.String).eq_missing(text)
        if not is_missing.all() and (kept | is_missing).all():
            return keys
    return parse_keys(cells, pl.String())[0]


def typed_folder_keys(texts: pl.Series) -> pl.Series:
    """The values of `key=value` folders, typed as Polars types them unless that loses text."""
    is_whole = texts.str.contains(r"^-?\d+$").all()
    numbers: tuple[pl.DataType, ...] = _INTEGERS if is_whole else (pl.Float64(),)
    if texts.str.contains(r"^-?0\d|^\+|^\D*$").any():  # such as 01, +1 or nan
        numbers = ()
    for dtype in (*numbers, pl.Boolean(), *_TIMES):
        values = _from_text(texts, dtype)
        if values.null_count() == texts.null_count() and values.n_unique() == texts.n_unique():
            return values
    return texts


def require_one_normal_form(name: str, keys: pl.Series) -> None:
    """Refuse two text keys that look the same, and differ only in how accents are stored."""
    distinct = keys.filter(keys.str.len_bytes() > keys.str.len_chars()).unique().sort()
    normal = distinct.str.normalize("NFC")
    if (repeated := normal.is_duplicated()).any():
        a, b, *_ = distinct.filter(normal == normal.filter(repeated)[0])
        raise DataError(
            f"key column {name!r} holds {a!r} in two Unicode normal forms, {a!a} and {b!a}; "
            "save the files in one form, such as NFC"
        )


def _spelled_as(given: pl.Series, known: pl.Series) -> pl.Series:
    """Text keys as the fit spelled them. Padding and normal form count only if the fit saw them."""
    is_known = given.is_in(known.implode(), nulls_equal=True)
    if is_known.all():
        return given
    bare = parse_keys(given, pl.String())[0]
    spellings = known.drop_nulls()
    normal = spellings.str.normalize("NFC")
    first = normal.is_first_distinct()
    respelled = bare.str.normalize("NFC").replace(normal.filter(first), spellings.filter(first))
    is_bare = bare.is_in(known.implode(), nulls_equal=True)
    return given.zip_with(is_known, bare.zip_with(is_bare, respelled))


def _require_iso(name: str, unread: pl.Series) -> None:
    """Refuse a date in another notation, which would otherwise pass for an unseen group."""
    is_iso = pl.DataFrame({str(t): _from_text(unread.str.strip_chars(), t) for t in _TIMES})
    foreign = unread.filter(is_iso.select(pl.all_horizontal(pl.all().is_null())).to_series())
    if cell := next((cell for cell in foreign.unique().sort() if re.search(r"\d", cell)), None):
        raise DataError(
            f"key column {name!r} holds {cell!r}, but held dates or times in the fit; "
            "write them as in 2026-01-31 or 2026-01-31 14:30:00"
        )


def _from_text(text: pl.Series, dtype: pl.DataType) -> pl.Series:
    """Null where the text is not a value of the type. Dates and times are read as ISO 8601."""
    match dtype:
        case pl.Boolean():
            flags = {"true": True, "false": False}
            return text.str.to_lowercase().replace_strict(flags, default=None, return_dtype=dtype)
        case pl.Date():
            is_iso = text.str.contains(r"^\d{4}-\d\d-\d\d$").fill_null(True)
            return text.set(~is_iso, None).str.to_date("%Y-%m-%d", strict=False)
        case pl.Datetime(time_unit=unit, time_zone=zone):
            return _datetimes(text, unit, zone)
        case pl.Time():
            full = text.str.replace(r"^(\d\d:\d\d)$", "${1}:00")
            return full.str.to_time("%H:%M:%S%.f", strict=False)
    return text.cast(dtype, strict=False)


def _datetimes(text: pl.Series, unit: Any, zone: str | None) -> pl.Series:
    """Null also where the text has more digits than the unit holds."""
    digits = {"ms": 3, "us": 6, "ns": 9}[unit]
    full = (
        text.str.replace(r"^(\d{4}-\d\d-\d\d)$", "${1}T00:00")
        .str.replace(r"^(.{10})[ T](\d\d:\d\d)(Z|[+-].*)?$", "${1}T${2}:00${3}")
        .str.replace(r"^(.{10}) ", "${1}T")
    )
    is_exact = full.str.contains(r"^\d{4}-") & ~full.str.contains(rf"\.\d{{{digits}}}0*[1-9]")
    full = full.set(~is_exact.fill_null(True), None)
    local = full.str.to_datetime("%Y-%m-%dT%H:%M:%S%.f", time_unit=unit, strict=False)
    if zone is None:
        return local
    instants = full.str.to_datetime("%Y-%m-%dT%H:%M:%S%.f%#z", time_unit=unit, strict=False)
    local = local.dt.replace_time_zone(zone, ambiguous="null", non_existent="null")
    return instants.dt.convert_time_zone(zone).fill_null(local)


def _is_zoned(dtype: pl.DataType) -> bool:
    return isinstance(dtype, pl.Datetime) and dtype.time_zone is not None
