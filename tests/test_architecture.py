"""Imports point downward, and unstable Polars APIs stay in one module."""

import ast
import inspect
import re
from pathlib import Path

import polars as pl
import pytest

import polars_scale

PACKAGE = Path(polars_scale.__file__).parent
FILES = sorted(
    path.relative_to(PACKAGE) for path in PACKAGE.rglob("*.py") if path.name != "__init__.py"
)
LAYERS = [
    "errors",
    "arguments",
    "kernels",
    "bridge",
    "formula",
    "statistics",
    "transforms",
    "scores",
    "files",
    "key_index",
    "scheduler",
    "reports",
    "fitted",
    "namespaces",
    "plot",
    "sklearn",
    "cli",
    "__main__",
]


def nodes(file):
    return list(ast.walk(ast.parse((PACKAGE / file).read_text("utf8"))))


@pytest.mark.parametrize("file", FILES, ids=str)
def test_imports_point_downward(file):
    layer = file.parts[0].removesuffix(".py")
    imported = [
        f"{n.module}.{a.name}"
        for n in nodes(file)
        if isinstance(n, ast.ImportFrom)
        for a in n.names
    ]
    imported += [a.name for n in nodes(file) if isinstance(n, ast.Import) for a in n.names]
    own = [name.split(".")[1] for name in imported if name.startswith("polars_scale.")]
    assert all(LAYERS.index(other) <= LAYERS.index(layer) for other in own)
    if layer == "kernels":
        assert set(own) <= {"kernels"}
        assert {n for n in imported if n.split(".")[0] == "polars"} <= {"polars.thread_pool_size"}


def test_unstable_polars_functions_are_used_in_one_module():
    owners = (pl, pl.Expr, pl.Series, pl.DataFrame, pl.LazyFrame)
    marked = re.compile(
        r"^\.\. warning::\s+This functionality is [\w ]+\*\*(unstable|experimental)",
        re.M,
    )
    functions = [
        item for owner in owners for item in vars(owner).items() if inspect.isfunction(item[1])
    ]
    stable = {name for name, member in functions if not marked.search(inspect.getdoc(member) or "")}
    unstable = {name for name, _ in functions} - stable - set(dir(dict))
    assert {"pipe_with_dtype", "collect_batches"} <= unstable
    uses = {
        (file.as_posix(), node.func.attr)
        for file in FILES
        for node in nodes(file)
        if isinstance(node, ast.Call)
        and isinstance(node.func, ast.Attribute)
        and node.func.attr in unstable
    }
    assert {file for file, _ in uses} == {"bridge/unstable.py"}, uses
