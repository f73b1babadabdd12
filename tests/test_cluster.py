import os
import pickle
import signal
from concurrent.futures import Executor

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from distributed import Client, LocalCluster
from operations import LEARNED, METRICS, ids
from polars.testing import assert_frame_equal

import polars_scale as ps
from polars_scale.cli import run

RANDOM = np.random.default_rng(0)
NAMES = [f"x{i}" for i in range(len(LEARNED))]
FRAME = pl.DataFrame(RANDOM.lognormal(size=(12_000, len(NAMES))), NAMES).with_columns(
    g=RANDOM.integers(0, 5, 12_000)
)
STEPS = [op.on(ps.step(name)) for op, name in zip(LEARNED, NAMES, strict=True)]


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=2, processes=True, **options) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "in").mkdir()
    for i, part in enumerate(FRAME.iter_slices(2000)):
        part.write_parquet(tmp_path / "in" / f"{i}.parquet")
    return tmp_path / "in"


def dying_once(marker, task):
    """Do the task, then lose its result with the whole worker."""
    result = task()
    if not marker.exists():
        marker.touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return result


class Watched(Executor):
    """Dask's executor. It keeps the futures, and can kill the worker that runs the third."""

    def __init__(self, client, marker=None):
        self.executor, self.marker, self.futures = client.get_executor(), marker, []

    def submit(self, task, /):
        call = (
            (dying_once, self.marker, task) if self.marker and len(self.futures) == 2 else (task,)
        )
        self.futures.append(self.executor.submit(*call))
        return self.futures[-1]


def test_results_equal_the_local_ones(client, folder):
    executor = client.get_executor()
    assert ps.fit(folder, STEPS, by="g", executor=executor).stats.equals(
        ps.fit(folder, STEPS, by="g").stats
    )
    options = {"metrics": ids(METRICS), "by": "g", "weights": "x2"}
    assert ps.score(folder, "x0", "x1", executor=executor, **options).equals(
        ps.score(folder, "x0", "x1", **options)
    )
    assert ps.profile(folder, executor=executor).equals(ps.profile(folder))


def test_a_worker_killed_in_the_middle_of_a_job(client, folder, tmp_path):
    scaler = ps.fit(folder, STEPS, executor=Watched(client, tmp_path / "killed in fit"))
    assert scaler.stats.equals(ps.fit(folder, STEPS).stats)
    outputs = scaler.transform_files(
        folder, tmp_path / "out", executor=Watched(client, tmp_path / "killed in write")
    )
    assert_frame_equal(pl.read_parquet(outputs), scaler.transform(FRAME))
    assert len(list(tmp_path.glob("killed*"))) == 2


def test_only_summaries_come_back(client, tmp_path):
    frame = pl.DataFrame({"x": RANDOM.normal(size=500_000)})
    copies = [tmp_path / f"{i}.parquet" for i in range(20)]
    for path in copies:
        frame.write_parquet(path)
    for name, limit in [("standard", 2000), ("yeo_johnson", 70_000), ("robust", 400_000)]:
        executor = Watched(client)
        ps.fit(copies, getattr(ps.step("x"), name)(), executor=executor)
        assert max(len(pickle.dumps(future.result())) for future in executor.futures) < limit


def test_the_command_takes_a_scheduler(client, folder, tmp_path):
    cluster, saved = ["--scheduler", client.scheduler.address], str(tmp_path / "s.json")
    assert run(["fit", str(folder), "--step", "robust:x0", "-o", saved, *cluster]) == 0
    assert run(["transform", saved, str(folder), "-o", str(tmp_path / "out"), *cluster]) == 0
    assert_frame_equal(
        pl.read_parquet(tmp_path / "out"), FRAME.with_columns(pl.col("x0").scale.robust())
    )


def test_nothing_is_written_after_a_call_has_raised(client, tmp_path):
    (tmp_path / "in").mkdir()
    pl.DataFrame({"x": [-1.0]}).write_parquet(tmp_path / "in/0.parquet")
    for i in range(1, 7):
        pl.DataFrame({"x": RANDOM.lognormal(size=10**6)}).write_parquet(
            tmp_path / f"in/{i}.parquet"
        )
    scaler, executor = ps.fit(FRAME.select(x="x0"), ps.step("x").log()), Watched(client)
    with pytest.raises(ps.DataError, match="0.parquet"):
        scaler.transform_files(tmp_path / "in", tmp_path / "out", executor=executor)
    assert all(future.done() and not future.cancelled() for future in executor.futures)
    assert not any(client.processing().values())
    assert not list((tmp_path / "out").iterdir())


def test_workers_settle_text_files(client, tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a.csv").write_text('Sales\n\nK;X;note\na;1.250,5;2" pipe\n')
    (tmp_path / "in/b.jsonl").write_text('{"k": "a", "x": "n/a"}\n{"k": "a", "x": 2501}\n')
    options = {"executor": client.get_executor()}
    scaler = ps.fit(tmp_path / "in", ps.step(cs.numeric()).max_abs(), by="k", **options)
    outputs = scaler.transform_files(tmp_path / "in", tmp_path / "out", format="parquet", **options)
    assert [pl.read_parquet(path)[:, 1].to_list() for path in outputs] == [[0.5], [None, 1]]
