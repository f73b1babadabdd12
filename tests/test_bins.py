import math
import tracemalloc
from decimal import Decimal
from itertools import combinations, pairwise

import numpy as np
import polars as pl
import pytest
from operations import call, ids, scaled
from polars.exceptions import InvalidOperationError
from sklearn.preprocessing import KBinsDiscretizer

import polars_scale as ps

RANDOM = np.random.default_rng(0)
FLOATS = pytest.mark.parametrize("dtype", [pl.Float64, pl.Float32, pl.Decimal(12, 3)], ids=str)


def peer(x, k, strategy):
    options = {"encode": "ordinal", "subsample": None, "quantile_method": "linear"}
    return KBinsDiscretizer(k, strategy=strategy, **options).fit_transform(x[:, None])[:, 0]


def sum_of_squares(x, classes):
    classes = np.asarray(classes)
    return sum(((x[classes == c] - x[classes == c].mean()) ** 2).sum() for c in np.unique(classes))


@pytest.mark.parametrize("strategy", ["uniform", "quantile"])
@pytest.mark.parametrize("k", [2, 7, 100])
def test_equals_scikit_learn(strategy, k):
    x = RANDOM.gamma(2, size=30_000)
    assert scaled(x, call(f"bin_{strategy}", k)) == peer(x, k, strategy).tolist()


@FLOATS
@pytest.mark.parametrize(
    ("width", "origin"),
    [("0.1", "0"), ("0.05", "0.02"), ("0.3", "-0.7"), ("2.5", "1"), ("0.001", "5")],
)
def test_a_value_typed_as_an_edge_lands_on_it(dtype, width, origin):
    cells = range(-150, 151)
    edges = pl.Series([str(Decimal(origin) + k * Decimal(width)) for k in cells]).cast(dtype)
    grid = {"width": float(width), "origin": float(origin)}
    assert edges.scale.bin_width(**grid).to_list() == list(cells)
    typed = [float(Decimal(origin) + k * Decimal(width)) for k in cells]
    assert edges.scale.bin_edges(typed).to_list() == list(range(1, 302))
    assert edges.scale.bin_width(**grid, lower=typed[1], upper=typed[-1]).to_list() == list(
        range(301)
    )
    assert edges.scale.bin_uniform(300).to_list() == [*range(300), 299]
    assert edges.scale.bin_quantile(300).to_list() == [*range(300), 299]
    assert [edges.scale.binarize(t).sum() for t in typed[::30]] == list(range(300, -1, -30))
    if dtype.is_float():
        just_below = pl.Series(np.nextafter(edges.to_numpy(), -np.inf))
        assert just_below.scale.bin_width(**grid).to_list() == [k - 1 for k in cells]


def test_open_ends_labels_and_values():
    ages, ends = [2, 18, 19, 20, 64, 65, 99], {"lower": 18, "upper": 65}
    assert scaled(ages, call("bin_width", 10, **ends)) == [0, 1, 1, 2, 6, 7, 7]
    assert scaled(ages, call("bin_width", 10, origin=18, **ends)) == [0, 1, 1, 1, 5, 6, 6]
    assert scaled(ages, call("bin_width", 10, upper=20)) == [0, 1, 1, 2, 2, 2, 2]
    assert scaled(ages, call("bin_width", 10, output="label", **ends)) == [
        "(-inf, 18)",
        "[18, 20)",
        "[18, 20)",
        "[20, 30)",
        "[60, 65)",
        "[65, inf)",
        "[65, inf)",
    ]
    assert scaled(ages, call("bin_width", 10, output="value", **ends)) == [
        10,
        19,
        19,
        25,
        62.5,
        82,
        82,
    ]
    assert scaled([-0.05, 0.3], call("bin_width", 0.1, output="label")) == [
        "[-0.1, 0)",
        "[0.3, 0.4)",
    ]
    assert scaled([-math.inf, math.inf], call("bin_width", 10, **ends)) == [0, 7]
    named = pl.Series([0, 4, 9]).scale.bin_edges(
        [1, 5], output="label", labels=["none", "few", "many"]
    )
    assert (named.dtype, named.to_list()) == (
        pl.Enum(["none", "few", "many"]),
        ["none", "few", "many"],
    )


def test_an_index_beyond_int32_is_an_error():
    assert scaled([2**31 - 1, -(2**31)], call("bin_width", 1)) == [2**31 - 1, -(2**31)]
    with pytest.raises(
        InvalidOperationError, match="bin_width: column 'x' holds 2147483648.0.*Int32"
    ):
        scaled([1, 2**31], call("bin_width", 1))
    with pytest.raises(InvalidOperationError, match="span more than"):
        scaled([1, 2**30], call("bin_width", 1, min_count=2))


BINS = [
    call("bin_edges", [0.7, 3, 50]),
    call("bin_width", 0.1, lower=0.7, upper=3),
    call("bin_quantile", 4),
    call("bin_uniform", 3),
    call("bin_kmeans", 3),
]


@pytest.mark.parametrize("op", BINS, ids=ids(BINS))
@pytest.mark.parametrize("dtype", [pl.Float64, pl.Float32])
@pytest.mark.parametrize(
    "train", [[1, 2, 2.5], [0.7] * 5 + [9], [1, 1 + 2**-23, 1 + 2**-22], [60, 70]], ids=str
)
def test_a_value_lies_in_its_own_class(op, dtype, train):
    train = pl.DataFrame({"x": pl.Series(train, dtype=dtype, strict=False)})
    new = pl.concat(
        [train, pl.DataFrame({"x": pl.Series([-9, 0.7, 1, 3, 99], dtype=dtype, strict=False)})]
    )
    index, value = (ps.fit(train, op.on(ps.step("x"), output=o)) for o in ("index", "value"))
    assert index.transform(value.transform(new)).equals(index.transform(new))


def test_an_inverse_refuses_what_is_no_class():
    frame = pl.DataFrame({"x": [1, 5, 9]})
    for options, bad in [
        ({}, 3),
        ({}, 0.5),
        ({"output": "label"}, "[1, 2)"),
        ({"labels": ["a", "b"]}, "c"),
    ]:
        scaler = ps.fit(frame, ps.step("x").bin_uniform(2, **options))
        with pytest.raises(InvalidOperationError, match="bin_uniform: column 'x' holds"):
            scaler.inverse_transform(pl.DataFrame({"x": [bad]}))


@pytest.mark.parametrize("dtype", [pl.Float64, pl.Float32])
@pytest.mark.parametrize("seed", range(40))
def test_a_value_that_fills_several_quantiles_gets_its_own_bin(seed, dtype):
    random = np.random.default_rng(seed)
    k = int(random.integers(2, 12))
    x = np.append(
        np.repeat(random.integers(0, 9, 2), random.integers(5, 40, 2)),
        random.integers(0, 90, 15) / 10,
    )
    classes = np.array(scaled(x, call("bin_quantile", k), dtype))
    assert classes.min() == 0
    assert classes.max() < k
    marks = np.quantile(x, np.arange(k + 1) / k)
    for value in {a for a, b in pairwise(marks) if a == b}:
        assert set(x[classes == classes[x == value][0]]) == {value}


def merged_by_the_rule(counts, least):
    classes = [[count, [i]] for i, count in enumerate(counts)]
    while len(classes) > 1 and min(c[0] for c in classes) < least:
        i = min(range(len(classes)), key=lambda i: classes[i][0])
        j = min((j for j in (i - 1, i + 1) if 0 <= j < len(classes)), key=lambda j: classes[j][0])
        classes[j] = [classes[i][0] + classes[j][0], classes[i][1] + classes[j][1]]
        del classes[i]
    return {old: new for new, (_, members) in enumerate(classes) for old in members}


@pytest.mark.parametrize("least", [1, 2, 5, 12, 1000])
def test_min_count_follows_the_rule_in_every_group(least):
    counts = RANDOM.integers(0, 7, (300, 14)) * (RANDOM.random((300, 14)) < 0.7)
    counts[:, 3] += 1
    rows = [(g, x) for g, row in enumerate(counts) for x, n in enumerate(row) for _ in range(n)]
    frame = pl.DataFrame(rows, ["g", "x"], orient="row")
    rules = [merged_by_the_rule(row, least) for row in counts]
    for op in (call("bin_edges", range(1, 14)), call("bin_width", 1)):
        result = frame.select(op.on(pl.col("x").scale, min_count=least).over("g"))
        assert result["x"].to_list() == [rules[g][x] for g, x in rows]


SHAPES = {
    "normal": lambda n: RANDOM.normal(size=n),
    "uniform": lambda n: RANDOM.random(n),
    "lognormal": lambda n: RANDOM.lognormal(0, 3, n),
    "cauchy": lambda n: RANDOM.standard_cauchy(n),
    "clumps": lambda n: RANDOM.choice([0, 3, 4, 50, 900], n) + RANDOM.normal(0, 0.1, n),
    "ties": lambda n: RANDOM.poisson(8, n).astype(float),
    "outliers": lambda n: np.append(RANDOM.normal(size=n), [-1e9, 1e9]),
    "offset": lambda n: 1e12 + RANDOM.gamma(2, size=n),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("n", "k"), [(200, 4), (20_000, 2), (20_000, 5), (20_000, 16), (5000, 60)])
def test_kmeans_is_within_one_percent_of_scikit_learn(shape, n, k):
    x = SHAPES[shape](n)
    classes = pl.Series(x).scale.bin_kmeans(k)
    assert classes.max() < k
    assert sum_of_squares(x, classes) <= 1.01 * sum_of_squares(x, peer(x, k, "kmeans"))


def test_kmeans_of_small_groups_is_the_best_split():
    groups = [np.sort(RANDOM.lognormal(size=n)) for n in RANDOM.integers(3, 11, 60)]
    frame = pl.DataFrame({"x": groups}).with_row_index("g").explode("x")
    result = frame.group_by("g", maintain_order=True).agg(pl.col("x").scale.bin_kmeans(3))["x"]
    for x, classes in zip(groups, result, strict=True):
        splits = (
            np.searchsorted(cuts, range(len(x)), "right")
            for cuts in combinations(range(1, len(x)), 2)
        )
        assert sum_of_squares(x, classes) == pytest.approx(
            min(sum_of_squares(x, s) for s in splits)
        )


@pytest.mark.parametrize("name", ["bin_quantile", "bin_kmeans"])
def test_labels_need_as_many_classes(name):
    frame = pl.DataFrame({"x": [1, 2, 3, 4, *[0] * 8, 900], "g": [0] * 4 + [1] * 9})
    op = call(name, 4, labels=["least", "low", "high", "most"])
    for run in (
        lambda: frame.select(op.on(pl.col("x").scale).over("g")),
        lambda: ps.fit(frame.lazy(), op.on(ps.step("x")), by="g"),
    ):
        with pytest.raises(InvalidOperationError, match="2 classes for 4 labels"):
            run()


@pytest.mark.parametrize("name", ["bin_uniform", "bin_quantile", "bin_kmeans"])
def test_memory_follows_the_rows_when_small_groups_have_many_bins(name):
    n_groups, op = 20_000, call(name, 500)
    frame = pl.DataFrame({"x": RANDOM.normal(size=2 * n_groups), "g": np.arange(2 * n_groups) // 2})
    tracemalloc.start()
    result = frame.select(op.on(pl.col("x").scale).over("g"))["x"]
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 8 * n_groups * 500
    top = 1 if name == "bin_kmeans" else 499
    assert result.equals(frame.select((pl.col("x") == pl.max("x")).over("g") * top).to_series())
    some, step = frame[:3000], op.on(ps.step("x"))
    assert ps.fit([some[:99], some[99:]], step, by="g").transform(some)["x"].equals(result[:3000])


@pytest.mark.parametrize("name", ["bin_uniform", "bin_quantile", "bin_kmeans"])
@pytest.mark.parametrize("size", [1e-40, 1, 1e30])
def test_digits_round_the_edges_themselves(name, size):
    frame = pl.DataFrame({"x": RANDOM.normal(size=500) * size})
    plain, short = (
        ps.fit(frame, call(name, 6).on(ps.step("x"), digits=digits, output="label"))
        for digits in (None, 2)
    )
    edges = [
        s.stats.filter(pl.col("statistic").str.starts_with("edges"))["value"]
        for s in (plain, short)
    ]
    assert edges[1].to_list() == [float(f"{edge:.1e}") for edge in edges[0]]
    for x, label in zip(frame["x"], short.transform(frame)["x"], strict=True):
        low, high = map(float, label[1:-1].split(", "))
        assert low <= x < high


def test_rounded_edges_that_meet_or_leave_the_range_are_dropped():
    assert set(scaled(range(101, 196), call("bin_uniform", 9, digits=1))) == {0}
    labels = scaled([101, 260], call("bin_uniform", 9, digits=1, output="label"))
    assert labels == ["(-inf, 200)", "[200, inf)"]
