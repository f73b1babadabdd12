"""Every snippet and example runs, and the generated pages are complete and current."""

import doctest
import inspect
import os
import pkgutil
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import polars as pl
import polars.selectors as cs
import pytest

import polars_scale as ps
from tools import accuracy, reference

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
MODULES = [module.name for module in pkgutil.walk_packages(ps.__path__, "polars_scale.")]
FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", MODULES)
def test_docstring_examples(name):
    extras = {"pl": pl, "cs": cs, "ps": ps}
    assert doctest.testmod(import_module(name), extraglobs=extras, optionflags=FLAGS).failed == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_snippets(page, capsys):
    """A `text` block after code is its output. `sh` blocks set the project up, and CI runs them."""
    scope = {"pl": pl, "cs": cs, "ps": ps} if page.name == "api.md" else {}
    scope["__name__"] = "snippet"
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    printed = ""
    for language, body in re.findall(r"^```(\w*)\n(.*?)^```", page.read_text("utf8"), re.M | re.S):
        assert language in ("python", "pycon", "console", "text", "sh", "json")
        if language == "python":
            exec(body, scope)
            printed = capsys.readouterr().out
        elif language == "console":
            script = re.sub(r"^\$ ", "", body, flags=re.M)
            printed = subprocess.check_output(
                ["bash", "-ec", script], env=os.environ | {"PATH": path}, text=True
            )
        elif language == "text":
            assert body.split() == printed.split()
        elif language == "json":
            Path("snippet.json").write_text(body, encoding="utf8")
            assert ps.load("snippet.json").columns
        elif language == "pycon":
            test = doctest.DocTestParser().get_doctest(body, scope, page.name, None, 0)
            assert doctest.DocTestRunner(optionflags=FLAGS).run(test, clear_globs=False).failed == 0
            scope = test.globs


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\(([^)#]+)[^)]*\)", page.read_text("utf8")):
        assert (page.parent / target).exists()
    assert page.name == "README.md" or f"docs/{page.name}" in PAGES[0].read_text("utf8")


def test_the_reference_is_current_and_complete():
    text = reference.PAGE.read_text("utf8")
    assert text == reference.page()
    frame = pl.DataFrame()
    for prefix, owners in [
        ("scale", [pl.col("x").scale, frame.scale]),
        ("metrics", [pl.col("x").metrics, frame.metrics]),
    ]:
        for owner in owners:
            for name in (name for name in dir(owner) if name[0] != "_"):
                assert f"### `{prefix}.{name}`" in text
                assert ">>>" in inspect.getdoc(getattr(owner, name))
    assert all(f"### `ps.{name}`" in text for name in ps.__all__)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("case", accuracy.WRONG_OR_RIGHT, ids=lambda case: case.title)
def test_the_accuracy_page_is_true_of_us(case):
    assert accuracy.is_right(case, accuracy.results(case)[0])
    assert f"| {case.title} | {accuracy.shown(case.expected())} | ✓ |" in accuracy.PAGE.read_text(
        "utf8"
    )


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("quickstart", "All 16 carriers"),
        ("fit_per_route", "route_mean"),
        ("backtest", "equal utilsforecast's"),
    ],
)
def test_examples(name, words):
    assert words in subprocess.check_output(
        [sys.executable, ROOT / "examples" / f"{name}.py"], encoding="utf8"
    )
