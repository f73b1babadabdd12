"""Strict JSON files with a format name, a version and a checksum of their values."""

import hashlib
import io
import json
from pathlib import Path
from typing import Any

import numpy as np

FORMAT, VERSION = "polars_scale", 2
MAX_BYTES, MAX_DEPTH = 2**30, 16


def encode(content: dict[str, Any]) -> str:
    """The text for `content`, whose numbers are finite and whose lists each hold one kind."""
    document = {
        "format": FORMAT,
        "version": VERSION,
        "sha256": checksum(content),
        "scaler": content,
    }
    text = json.dumps(document, allow_nan=False, ensure_ascii=False) + "\n"
    if (size := len(text.encode())) > MAX_BYTES:
        raise ValueError(
            f"the scaler would take {size:,} bytes, above the limit of {MAX_BYTES:,}; "
            "fit fewer quantiles, or split the columns or groups among several scalers"
        )
    return text


def decode(source: Path | bytes) -> tuple[int, Any]:
    """The version and the content. Raises ValueError unless it is ours, whole and unedited."""
    if (source.stat().st_size if isinstance(source, Path) else len(source)) > MAX_BYTES:
        raise ValueError(f"it is larger than the limit of {MAX_BYTES:,} bytes")
    with source.open("rb") if isinstance(source, Path) else io.BytesIO(source) as file:
        data = file.read(MAX_BYTES)
    if not data.strip():
        raise ValueError("it is empty")
    if f'"{FORMAT}"'.encode() not in data:
        raise ValueError(f"it is not a {FORMAT} file, or it is truncated")
    try:
        document = json.loads(data, parse_constant=_no_constant, object_pairs_hook=_no_repeats)
    except RecursionError:
        raise ValueError(f"it is nested deeper than the limit of {MAX_DEPTH}") from None
    except (json.JSONDecodeError, UnicodeDecodeError) as error:
        raise ValueError(f"it is truncated or is not valid JSON ({error})") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ValueError(f"it is not a {FORMAT} file")
    version = document.get("version")
    if type(version) is int and version > VERSION:
        raise ValueError(
            f"its format version {version} is newer than {VERSION}; upgrade polars_scale"
        )
    if type(version) is not int or version < 1:
        raise ValueError(f"its format version {version!r:.40} is unknown")
    if document.keys() != {"format", "version", "sha256", "scaler"}:
        raise ValueError("it was edited: its members must be format, version, sha256 and scaler")
    if checksum(document["scaler"]) != document["sha256"]:
        raise ValueError("it was edited or damaged: its checksum does not match")
    return version, document["scaler"]


def checksum(content: Any) -> str:
    """Of the values, so that indentation, member order and number style do not matter."""
    canonical = json.dumps(
        _as_bits(content, 1), sort_keys=True, separators=(",", ":"), ensure_ascii=False
    )
    return hashlib.sha256(canonical.encode()).hexdigest()


def _as_bits(value: Any, depth: int) -> Any:
    if depth > MAX_DEPTH:
        raise ValueError(f"it is nested deeper than the limit of {MAX_DEPTH}")
    if isinstance(value, dict):
        return {name: _as_bits(member, depth + 1) for name, member in value.items()}
    if type(value) in (int, float):
        return _hex([value])
    if not isinstance(value, list):
        return value
    kinds = set(map(type, value)) - {type(None)}
    if kinds and kinds <= {int, float}:
        return [_hex(value)]
    return value if kinds <= {str} else [_as_bits(item, depth + 1) for item in value]


def _hex(numbers: list[float | None]) -> str:
    try:
        return np.array(numbers, ">f8").tobytes().hex()
    except OverflowError:
        raise ValueError("it holds a number too large for Float64") from None


def _no_constant(name: str) -> None:
    raise ValueError(f"it holds {name}, which is not JSON")


def _no_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        raise ValueError("it was edited: an object repeats a member")
    return members
