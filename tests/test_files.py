"""Fits and scores in passes equal those in memory."""

import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from numpy.testing import assert_array_equal
from operations import LEARNED, METRICS, ids, statistic
from polars.exceptions import InvalidOperationError
from polars.testing import assert_frame_equal

import polars_scale as ps
from polars_scale.bridge import unstable

N = 12_000
RANDOM = np.random.default_rng(0)
HARD = pl.DataFrame(
    {
        "sorted": np.sort(RANDOM.lognormal(size=N)),
        "drifting": RANDOM.gamma(2, size=N) * np.linspace(1, 1000, N),
        "tied": RANDOM.poisson(1, N) + 1,
        "half_tied": np.where(RANDOM.random(N) < 0.5, 1.0, RANDOM.lognormal(size=N)),
        "gaps": pl.Series(RANDOM.gamma(1, size=N)).scatter(range(5000), None),
        "g": RANDOM.geometric(0.3, N),
    }
)
WRITERS = {
    "parquet": "write_parquet",
    "csv": "write_csv",
    "arrow": "write_ipc",
    "ndjson": "write_ndjson",
}


def assert_same_stats(a, b):
    assert_frame_equal(a.stats, b.stats, rel_tol=1e-6, abs_tol=1e-6)


@pytest.fixture
def passes(monkeypatch):
    """A list that grows by one for each read of a partition."""
    reads, batches = [], unstable.batches
    monkeypatch.setattr(unstable, "batches", lambda *args: (reads.append(1), batches(*args))[1])
    return reads


@pytest.mark.usefixtures("tight_memory")
@pytest.mark.parametrize("op", LEARNED, ids=ids(LEARNED))
@pytest.mark.parametrize("by", [None, "g"])
def test_every_scaler_on_hard_data_in_little_memory(op, by):
    step = op.on(ps.step(cs.numeric() - cs.by_name("g")))
    assert_same_stats(
        ps.fit([HARD[:10], HARD[10:7000].lazy(), HARD[7000:]], step, by=by),
        ps.fit(HARD, step, by=by),
    )


@pytest.mark.usefixtures("tight_memory")
@pytest.mark.parametrize(
    "values",
    [
        RANDOM.normal(size=N),
        np.arange(N) % 8.0,
        np.append(np.zeros(N), 1),
        1e15 + RANDOM.integers(0, 3000, N),
        10 ** RANDOM.uniform(-300, 300, N),
        np.append(np.full(3000, -np.inf), np.append(RANDOM.normal(size=N), np.full(3000, np.inf))),
        RANDOM.choice([-0.0, 0.0, 5e-324, 1], N),
        np.append(np.full(N, sys.float_info.max), np.full(3000, np.inf)),
    ],
    ids=[
        "normal",
        "periodic",
        "zeros",
        "offset",
        "spread",
        "infinite tails",
        "around zero",
        "largest float",
    ],
)
def test_order_statistics_are_exact(values):
    scaler = ps.fit(pl.LazyFrame({"x": values}), ps.step("x").winsorize(0.25, 0.75))
    ends = np.concatenate([statistic(scaler, "lower"), statistic(scaler, "upper")])
    assert ends == pytest.approx(np.quantile(values, [0.25, 0.75]), rel=1e-15, abs=0)


@pytest.mark.usefixtures("tight_memory")
@pytest.mark.parametrize("weights", [None, "tied", "gaps"])
@pytest.mark.parametrize("by", [None, "g"])
def test_every_metric_in_little_memory(weights, by):
    options = {"by": by, "weights": weights, "metrics": ids(METRICS)}
    expected = HARD.metrics.report("half_tied", ["sorted", "tied"], **options)
    assert_frame_equal(
        ps.score([HARD[:99], HARD[99:]], "half_tied", ["sorted", "tied"], **options),
        expected,
        rel_tol=1e-9,
        abs_tol=1e-12,
    )


@pytest.mark.parametrize("extension", WRITERS)
def test_every_format_and_kind_of_source(extension, tmp_path):
    paths = [tmp_path / "odd [1]" / f"part {i}.{extension}" for i in range(3)]
    paths[0].parent.mkdir()
    (paths[0].parent / "_SUCCESS").touch()
    for path, part in zip(paths, HARD.iter_slices(N // 3), strict=True):
        getattr(part, WRITERS[extension])(path)
    steps = (
        ps.step(cs.float()).log1p(),
        ps.step(cs.float(), "tied").robust(),
        ps.step("gaps").yeo_johnson(),
    )
    expected = ps.fit(HARD, *steps, by="g")
    for source in (
        paths,
        paths[0].parent,
        str(tmp_path / "*" / f"*.{extension}"),
        [HARD[: N // 3], *map(str, paths[1:])],
    ):
        assert_same_stats(ps.fit(source, *steps, by="g"), expected)
    assert_frame_equal(
        ps.score(paths, "sorted", cs.float(), by="g"),
        HARD.metrics.report("sorted", cs.float(), by="g"),
    )
    outputs = expected.transform_files(paths[0].parent, tmp_path / "out")
    assert outputs == [tmp_path / "out" / path.name for path in paths]
    read = getattr(pl, WRITERS[extension].replace("write", "read"))
    assert_frame_equal(read(outputs[2]), expected.transform(HARD[2 * N // 3 :]))


def test_hive_folders(tmp_path):
    frame = HARD.with_columns(
        g=pl.when(pl.col("g") < 4).then("a/" + pl.col("g").cast(pl.String)), year=pl.col("g") % 2
    )
    frame.write_parquet(tmp_path / "in", partition_by=["g", "year"])
    for path in (tmp_path / "in").rglob("*.parquet"):
        pl.read_parquet(path, hive_partitioning=False).drop(
            "g", "year", strict=False
        ).write_parquet(path)
    step = ps.step("sorted").robust()
    scaler = ps.fit(tmp_path / "in", step, by=["g", "year"])
    assert_same_stats(scaler, ps.fit(frame, step, by=["g", "year"]))
    outputs = scaler.transform_files(str(tmp_path / "in/**/*.parquet"), tmp_path / "out")
    assert "g" not in pl.scan_parquet(outputs[0], hive_partitioning=False).collect_schema()
    assert_frame_equal(
        pl.read_parquet(tmp_path / "out"),
        scaler.transform(frame),
        check_row_order=False,
        check_column_order=False,
    )


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("standard", 1),
        ("min_max", 1),
        ("robust", 1),
        ("winsorize", 1),
        ("box_cox", 2),
        ("yeo_johnson", 2),
        ("quantile", 2),
    ],
)
def test_columns_and_independent_steps_share_passes(name, expected, passes):
    frame = pl.DataFrame(RANDOM.lognormal(size=(1_200_000, 3)), ["a", "b", "c"])
    steps = getattr(ps.step("a", "b"), name)(), ps.step("c").log(), ps.step("c").standard()
    assert_same_stats(ps.fit(frame.lazy(), *steps), ps.fit(frame, *steps))
    assert len(passes) == expected


@pytest.mark.parametrize("order", ["random", "sorted", "tied"])
def test_a_guess_from_the_first_rows_saves_a_pass_or_costs_none(order, passes):
    x = RANDOM.normal(size=4_000_000)
    frame = pl.DataFrame({"x": {"random": x, "sorted": np.sort(x), "tied": x.round()}[order]})
    step = ps.step("x").robust()
    assert ps.fit(frame.lazy(), step).stats.equals(ps.fit(frame, step).stats)
    assert len(passes) == 1 + (order == "sorted")


def test_long_columns_give_the_very_same_knots():
    frame = pl.DataFrame({"x": np.sort(RANDOM.normal(size=5_000_000))})
    step = ps.step("x").quantile()
    assert_array_equal(
        ps.fit(frame.lazy(), step).stats["value"], ps.fit(frame, step).stats["value"]
    )


def test_partitions_may_differ_in_type_and_order():
    parts = [
        pl.DataFrame({"k": [None], "x": [None]}),
        pl.DataFrame({"x": [1, 2], "k": pl.Series([1, 1], dtype=pl.Int8)}),
        pl.DataFrame({"k": [1], "x": [4.5], "extra": ["a"]}),
    ]
    assert statistic(ps.fit(parts, ps.step(cs.float()).standard(), by="k"), "mean")[1] == 2.5


def test_errors_name_the_file(tmp_path):
    pl.DataFrame({"x": [1]}).write_parquet(tmp_path / "a.parquet")
    for bad, words in [
        ({"y": [1]}, "missing column 'x'"),
        ({"x": ["1"]}, "has type String"),
        (None, ""),
    ]:
        pl.DataFrame(bad).write_parquet(tmp_path / "b.parquet") if bad else (
            tmp_path / "b.parquet"
        ).write_text("junk")
        with pytest.raises(InvalidOperationError, match=f"b.parquet: .*{words}"):
            ps.fit(tmp_path, ps.step("x").standard())
    with pytest.raises(FileNotFoundError, match="no data file matches"):
        ps.fit(tmp_path / "*.csv", ps.step("x").standard())


@pytest.mark.usefixtures("tight_memory")
def test_a_source_that_changes_between_passes_is_an_error(passes):
    shrinking = HARD.lazy().map_batches(
        lambda frame: frame[len(passes) :], projection_pushdown=False
    )
    with pytest.raises(InvalidOperationError, match="changed between two passes"):
        ps.fit(shrinking, ps.step("sorted").robust())


@pytest.mark.parametrize("kind", ["threads", "processes"])
def test_standard_executors(kind, tmp_path):
    for i, part in enumerate(HARD.iter_slices(3000)):
        part.write_csv(tmp_path / f"{i}.csv")
    source, steps = (
        str(tmp_path / "*.csv"),
        [op.on(ps.step("gaps")) for op in LEARNED[2:7:2]] + [ps.step("sorted").box_cox(shift=1)],
    )
    with (
        ThreadPoolExecutor(2)
        if kind == "threads"
        else ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool
    ):
        scaler = ps.fit(source, steps, by="g", executor=pool)
        assert scaler.stats.equals(ps.fit(source, steps, by="g").stats)
        options = {"metrics": ids(METRICS), "weights": "tied"}
        assert ps.score(source, "sorted", "drifting", executor=pool, **options).equals(
            ps.score(source, "sorted", "drifting", **options)
        )
        outputs = scaler.transform_files(source, tmp_path / "out", executor=pool)
    assert_frame_equal(pl.read_csv(outputs[-1]), scaler.transform(HARD[9000:]))


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot fork")
def test_a_forking_executor_is_refused():
    with (
        ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool,
        pytest.raises(ValueError, match="spawn"),
    ):
        ps.fit(HARD, ps.step("tied").standard(), executor=pool)


@pytest.mark.parametrize("where", ["pipe", "terminal", "notebook"])
def test_progress_shows_only_where_someone_watches(where, capsys, monkeypatch):
    monkeypatch.setattr("polars_scale.scheduler.progress._QUIET_SECONDS", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: where == "terminal")
    if where == "notebook":
        monkeypatch.setitem(sys.modules, "ipykernel", sys)
    ps.fit([HARD, HARD], ps.step("tied").standard())
    out, err = capsys.readouterr()
    assert out == ""
    assert err.split("\r")[-1] == (
        "" if where == "pipe" else "fit: pass 1, 2/2 partitions, 24,000 rows\n"
    )


def test_a_score_follows_each_partition_s_types(tmp_path):
    parts = [
        pl.DataFrame({"y": [1] * 1000, "p": [1] * 1000}),
        pl.DataFrame({"y": [1.5], "p": [1.25]}),
    ]
    (tmp_path / "late.csv").write_text("y,p\n" + "1,1\n" * 1000 + "1.5,1.25\n")
    for source in (parts, tmp_path / "late.csv"):
        assert ps.score(source, "y", "p", metrics="max_error")["max_error"].item() == 0.25
    with pytest.raises(InvalidOperationError, match="'p' has type String"):
        ps.score([parts[0], parts[1].cast({"p": pl.String})], "y", "p")


@pytest.mark.parametrize(
    "truth",
    [pl.first(), pl.sum_horizontal("sorted", "tied"), pl.col("tied").scale.log1p()],
    ids=str,
)
def test_the_truth_may_be_an_expression(truth):
    assert_frame_equal(
        ps.score(HARD.lazy(), truth, "drifting"), HARD.metrics.report(truth, "drifting")
    )


@pytest.mark.parametrize(
    "expr",
    [
        pl.int_range(pl.len()),
        pl.col("tied") - pl.col("tied").mean(),
        cs.first().rank(),
        pl.col("tied").scale.standard(),
    ],
    ids=str,
)
def test_an_expression_that_needs_other_rows_is_refused(expr):
    with pytest.raises(ValueError, match="depends on other rows"):
        ps.fit(HARD.lazy(), ps.step("tied").min_max(fit_on=expr < 10))
    with pytest.raises(ValueError, match="depends on other rows"):
        ps.score(HARD.lazy(), expr, "sorted")


@pytest.mark.parametrize("order", [["g", "y"], ["y", "g"]])
def test_a_window_over_any_column_needs_other_rows(order):
    frame = pl.DataFrame({"g": [1] * 4, "y": [1.0, 3, 10, 30]}).select(order)
    with pytest.raises(ValueError, match="depends on other rows"):
        ps.score([frame[:2], frame[2:]], "y", {"m": pl.col("y").mean().over("g")}, metrics="mae")


def test_one_hive_folder_takes_the_key_type_of_the_fit(tmp_path):
    for store in ("A1", "007"):
        (tmp_path / f"in/store={store}").mkdir(parents=True)
        pl.DataFrame({"x": [len(store), 9]}).write_ndjson(tmp_path / f"in/store={store}/a.ndjson")
    (tmp_path / "in/store=A1/empty.ndjson").touch()
    scaler = ps.fit(tmp_path / "in", ps.step("x").min_max(), by="store")
    (output,) = scaler.transform_files(tmp_path / "in/store=007", tmp_path / "out")
    assert pl.read_ndjson(output).to_dicts() == [{"x": 0}, {"x": 1}]
