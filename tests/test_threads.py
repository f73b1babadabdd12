"""Long columns are scaled on several threads, wherever Polars itself can run."""

import os
import subprocess
import sys

import pytest

SCRIPT = """
import atexit, threading, polars as pl, polars_scale
def run(): print(pl.int_range(3_000_000, eager=True).scale.standard().scale.min_max()[-1])
def after_main(): threading.main_thread().join(); run()
"""


@pytest.mark.parametrize(
    ("threads", "call"),
    [
        ("0", "run()"),
        ("2", "atexit.register(run)"),
        ("2", "threading.Thread(target=after_main).start()"),
    ],
)
def test_a_long_column(threads, call):
    environment = os.environ | {"POLARS_MAX_THREADS": threads}
    output = subprocess.check_output([sys.executable, "-c", SCRIPT + call], env=environment)
    assert output.split() == [b"1.0"]
