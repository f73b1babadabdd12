"""Write docs/api.md from the docstrings."""

import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars_scale as ps
from polars_scale.namespaces.metric_methods import MetricMethods
from polars_scale.namespaces.metrics import FrameMetrics
from polars_scale.namespaces.scale import FrameScale, QueryScale
from polars_scale.namespaces.scale_methods import ScaleMethods
from polars_scale.namespaces.windows import EwmScale, WindowScale

PAGE = Path(__file__).parents[1] / "docs" / "api.md"
HEAD = """\
# API reference

Written from the docstrings by `python -m tools.reference`. The examples assume
`import polars as pl`, `import polars.selectors as cs` and `import polars_scale as ps`.
[Rules](rules.md) has what holds for every operation."""
DATA_ERROR = """\
The data cannot be scaled or scored: a wrong type, a bad value or an unseen group. It is another
name for Polars' `InvalidOperationError`."""


def members(kind: type) -> list[tuple[str, Any]]:
    """The public ones, in the order of their definitions."""
    found = (item for base in reversed(kind.__mro__) for item in vars(base).items())
    return [(name, member) for name, member in found if not name.startswith("_")]


def exported(module: Any) -> list[tuple[str, Any]]:
    return [(name, getattr(module, name)) for name in module.__all__]


def signature(member: Any) -> str:
    if isinstance(member, property) or (
        inspect.isclass(member) and member.__name__ not in ps.sklearn.__all__
    ):
        return ""
    parameters = inspect.signature(member).parameters.values()
    bare = [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]
    return str(inspect.Signature(bare)).replace("2.718281828459045", "e")


def markdown(member: Any) -> Iterator[str]:
    text = DATA_ERROR if member is ps.DataError else inspect.getdoc(member)
    summary, *sections = re.split(r"\n\n(\w+)\n-+\n", text)
    yield summary
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        if title == "Examples":
            yield f"```pycon\n{body}\n```"
        else:
            entries = re.findall(r"^(\S.*)\n((?: .*\n?)+)", body, re.MULTILINE)
            lines = (f"- `{name}`: {' '.join(text.split())}" for name, text in entries)
            yield "\n".join(
                textwrap.fill(line, 100, subsequent_indent="  ", break_on_hyphens=False)
                for line in lines
            )


def page() -> str:
    sections = [
        ("Scalers", ScaleMethods, "scale.", members(QueryScale) + members(FrameScale)),
        ("Scalers of a window", WindowScale, "window.", members(WindowScale)),
        ("Scalers of `ewm`", EwmScale, "ewm.", members(EwmScale)),
        ("Metrics", MetricMethods, "metrics.", members(MetricMethods) + members(FrameMetrics)),
        ("Functions and classes", None, "ps.", exported(ps)),
        ("Fitted scalers", None, "Scaler.", members(ps.Scaler)),
        ("Charts", None, "ps.plot.", exported(ps.plot)),
        ("scikit-learn", None, "ps.sklearn.", exported(ps.sklearn)),
    ]
    blocks = [HEAD]
    for title, shared, prefix, entries in sections:
        blocks += [f"## {title}", *(markdown(shared) if shared else ())]
        for name, member in entries:
            blocks.append(f"### `{prefix}{name}`")
            if text := signature(member):
                blocks.append(f"`{name}{text}`")
            blocks += markdown(member)
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf8")
