import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.exceptions import InvalidOperationError
from polars.testing import assert_frame_equal

import polars_scale as ps

FRAME = pl.DataFrame({"x": np.random.default_rng(0).lognormal(size=400_000)})
SCALER = ps.fit(FRAME, ps.step("x").box_cox())
COMMAND = [sys.executable, "-m", "polars_scale", "transform", "scaler.json", "in", "-o", "out"]


@pytest.fixture(params=["parquet", "csv"])
def job(tmp_path, monkeypatch, request):
    """A folder to work in. Its inputs must be the same afterwards."""
    monkeypatch.chdir(tmp_path)
    SCALER.save("scaler.json")
    (tmp_path / "in/deep").mkdir(parents=True)
    inputs = [
        tmp_path / "in" / f"{name}.{request.param}" for name in ("a", "b", "deep/a", "deep/c")
    ]
    for path in inputs:
        getattr(FRAME, f"write_{request.param}")(path)
    before = [path.read_bytes() for path in inputs]
    yield tmp_path
    assert [path.read_bytes() for path in inputs] == before


def whole_outputs(job):
    paths = sorted(path for path in job.glob("out/**/*.*") if not path.name.startswith("."))
    for path in paths:
        assert_frame_equal(getattr(pl, f"read_{path.suffix[1:]}")(path), SCALER.transform(FRAME))
    return paths


def finish(job):
    done = {path: path.stat().st_mtime_ns for path in whole_outputs(job)}
    SCALER.transform_files("in", "out", existing="skip")
    assert len(whole_outputs(job)) == 4
    assert done == {path: path.stat().st_mtime_ns for path in done}
    assert [path.suffix for path in job.glob("out/**/.*")] == [".receipt"] * 4


def test_a_kill_leaves_no_partial_output_and_skip_finishes_the_job(job):
    with subprocess.Popen(COMMAND) as process:
        while process.poll() is None and not list(job.glob("out/deep/.*.partial")):
            time.sleep(0.0005)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert 2 <= len(whole_outputs(job)) < 4
    finish(job)


def test_a_full_disk(job):
    limited = (
        "import resource, runpy; resource.setrlimit(resource.RLIMIT_FSIZE, (10**5, 10**5)); "
        "runpy.run_module('polars_scale', run_name='__main__')"
    )
    result = subprocess.run(
        [sys.executable, "-c", limited, *COMMAND[3:]], capture_output=True, text=True, check=False
    )
    assert result.returncode == 1
    assert "in/a." in result.stderr
    assert "File too large" in result.stderr
    assert not list(job.glob("out/**/*.*"))
    finish(job)


def test_a_bad_row_names_its_file(job):
    pl.concat([FRAME, pl.DataFrame({"x": [-7.0]})]).write_parquet("in/bad.parquet")
    with pytest.raises(InvalidOperationError, match=r"bad.parquet: box_cox: column 'x' holds -7"):
        SCALER.transform_files("in", "out")
    assert len(whole_outputs(job)) == 2
    (job / "in/bad.parquet").unlink()
    finish(job)


def test_existing_outputs(job):
    first, *_ = SCALER.transform_files("in", "out")
    first.write_text("mine")
    with pytest.raises(FileExistsError, match="existing='skip'"):
        SCALER.transform_files("in", "out")
    assert first.read_text() == "mine"
    SCALER.transform_files("in", "out", existing="overwrite")
    assert len(whole_outputs(job)) == 4
    (back,) = SCALER.transform_files(first, "back", inverse=True)
    assert_frame_equal(getattr(pl, f"read_{back.suffix[1:]}")(back), FRAME)


@pytest.mark.parametrize("destination", ["in", "in/deep/..", "link", "in/deep"])
def test_it_refuses_to_write_over_an_input(job, destination):
    (job / "link").symlink_to("in")
    with pytest.raises(ValueError, match="refusing to write over the input"):
        SCALER.transform_files("in", destination, existing="overwrite")


class Interrupted(ThreadPoolExecutor):
    """Calls `meanwhile` in the middle of a job, once its first file is written."""

    def __init__(self, meanwhile):
        super().__init__(1)
        self.meanwhile = meanwhile

    def submit(self, task, /):
        future = super().submit(task)
        if isinstance(future.result(), Path) and self.meanwhile:
            meanwhile, self.meanwhile = self.meanwhile, None
            meanwhile()
        return future


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (("in", "out"), ("in", "out")),
        (("in", "out"), ("in", "link")),
        (("in", "out"), ("in/deep", "out/deep")),
        (("in/deep", "out/deep"), ("in", "out")),
    ],
)
def test_of_two_jobs_on_one_destination_one_is_refused(job, first, second):
    def rival():
        before = sorted(job.glob("out/**/*.*"))
        with pytest.raises(FileExistsError, match="another job is writing"):
            SCALER.transform_files(*second, existing="overwrite")
        assert sorted(job.glob("out/**/*.*")) == before

    (job / "link").symlink_to("out")
    with Interrupted(rival) as executor:
        outputs = SCALER.transform_files(*first, executor=executor)
    assert executor.meanwhile is None
    assert whole_outputs(job) == [job / path for path in outputs]


def test_an_interrupt_leaves_nothing_behind(job):
    def interrupt():
        raise KeyboardInterrupt

    with Interrupted(interrupt) as executor, pytest.raises(KeyboardInterrupt):
        SCALER.transform_files("in", "out", executor=executor)
    assert not [path for path in job.glob("out/**/*") if path.is_file()]
    finish(job)
