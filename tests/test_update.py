"""`Scaler.update` equals a fit on the old and the new rows together."""

import datetime
import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from operations import LEARNED, call, ids
from polars.testing import assert_frame_equal
from test_saved import as_version_1

import polars_scale as ps
from polars_scale.cli import run

X = ps.step("x")
KINDS = ("standard", "min_max", "max_abs", "mean_abs", "unit_norm", "clip_outliers")
KINDS += ("bin_width", "bin_uniform")
SERVED = [
    op for op in LEARNED if op.name in KINDS and not {"min_count", "spread"} & op.options.keys()
]
REFUSED = [op for op in LEARNED if op not in SERVED]
SERVED += [call("unit_norm", "max"), call("bin_edges", [2, 5, 30])]


def check(parts, *steps, **options):
    """Fit on the first part and update with each other one, through the saved form."""
    rows = {role: options[role] for role in ("fit_on", "weights") if role in options}
    scaler = ps.fit(parts[0], *steps, **options)
    for part in parts[1:]:
        scaler = ps.from_json(scaler.to_json()).update(part, **rows)
    whole = pl.concat([part.lazy() for part in parts], how="vertical_relaxed").collect()
    expected = ps.fit(whole, *steps, **options)
    ours, theirs = (s.stats.filter(pl.col("statistic") != "residual") for s in (scaler, expected))
    assert_frame_equal(ours, theirs, rel_tol=1e-12, abs_tol=1e-12)
    assert_frame_equal(
        scaler.transform(whole), expected.transform(whole), rel_tol=1e-9, abs_tol=1e-9
    )
    return scaler, expected


@pytest.mark.parametrize("op", SERVED, ids=ids(SERVED))
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"weights": "w", "fit_on": "train"},
        {"by": "g", "unseen": "null"},
        {"by": "g", "unseen": "global", "weights": pl.col("w") * 1.3},
        {"by": ["g", "train"], "min_group_size": 18},
    ],
    ids=lambda options: ",".join(options),
)
def test_an_update_equals_a_fit_on_all_rows(op, options, frame):
    parts = [frame[:60].filter(g="b"), frame[60:70], frame[:0], frame[70:].lazy()]
    check(parts, op.on(ps.step("x", "y")), **options)


def test_a_new_small_group_gets_the_statistics_of_old_and_new_rows(frame):
    new = frame[:1].with_columns(g=pl.lit("0"), x=1e3)
    check([frame, new], X.standard(), by="g", min_group_size=5)


def test_steps_that_learn_nothing_may_come_before_and_after(frame):
    both = ps.step("x", "y")
    steps = X.log1p(), X.standard(), both.asinh(), ps.step("y").min_max(), both.yeo_johnson(3)
    ours, theirs = check([frame[:50], frame[50:]], *steps, by="g")
    wild = frame.with_columns(x=1e300, y=-1e300)
    assert_frame_equal(*(s.inverse_transform(wild, outside="clip") for s in (ours, theirs)))


def test_many_columns_of_several_types():
    random = np.random.default_rng(0)
    frame = pl.DataFrame(random.normal(size=(60, 40)) * 100).with_columns(
        cs.ends_with("1").cast(pl.Float32), cs.ends_with("5").cast(pl.Int64), g=np.arange(60) // 25
    )
    check([frame[:30], frame[30:]], ps.step(cs.numeric()).bin_uniform(3), by="g", unseen="global")


@pytest.mark.parametrize("op", [call("standard"), call("min_max")], ids=lambda op: op.name)
@pytest.mark.parametrize("options", [{}, {"by": "g", "min_group_size": 3}])
def test_wide_integers_lose_nothing(op, options):
    offsets = [5, 7, 1, 130, 129, 300, -3, 2]
    frame = pl.DataFrame({"x": [2**60 + i for i in offsets], "g": list("aabacabb")})
    scaler, _ = check([frame[:2], frame[2:5], frame[5:]], op.on(X), **options)
    small = frame.with_columns(x=pl.Series(offsets))
    assert_frame_equal(scaler.transform(frame), ps.fit(small, op.on(X), **options).transform(small))


@pytest.mark.parametrize("op", SERVED, ids=ids(SERVED))
@pytest.mark.parametrize("last", [0.3, 0.3 + 1e-15, 0.3 + 4e-15, 0.4])
def test_rounding_noise_is_judged_on_all_rows(op, last):
    parts = [pl.DataFrame({"x": x}) for x in ([0.3] * 50, [0.1 + 0.2, 0.3], [last])]
    scaler = ps.fit(parts[0], op.on(X)).update(parts[1]).update(parts[2])
    expected = ps.fit(pl.concat(parts), op.on(X))
    assert_frame_equal(scaler.stats, expected.stats, rel_tol=0.05, abs_tol=0)


def test_bins_keep_their_finite_ends():
    parts = [
        pl.DataFrame({"x": x, "g": [1, 2]}, {"x": pl.Float64, "g": pl.Int8})
        for x in ([math.inf, 1], [4, -math.inf], [9, 3])
    ]
    check(parts, X.bin_edges([2, 5]), by="g")
    with pytest.raises(ps.DataError, match="standard: .*inf"):
        ps.fit(parts[2], X.standard()).update(parts[0])


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (pl.Series([3, 1], dtype=pl.Int8), pl.Series([1000, 1])),
        (pl.Series(["b", None]), pl.Series(["a", "b"], dtype=pl.Categorical)),
        (pl.Series([datetime.date(2026, 1, day) for day in (5, 6)]), pl.Series([None, None])),
    ],
)
def test_new_keys_of_another_type(old, new):
    first, second = (pl.DataFrame({"g": g, "x": x}) for g, x in ((old, [1, 2]), (new, [4, 8])))
    scaler = ps.fit(first, X.max_abs(), by="g").update(second)
    assert scaler.transform(second)["x"][1] == 1
    assert scaler.transform(first)["x"][0] in (1, 1 / 8)
    assert scaler.stats["g"].n_unique() == 3


@pytest.mark.parametrize("key", ["01", "A3"])
def test_codes_in_a_file_do_not_join_integer_keys(key, tmp_path):
    scaler = ps.fit(pl.DataFrame({"g": [1, 2], "x": [1, 2]}), X.max_abs(), by="g")
    (tmp_path / "codes.csv").write_text(f"g,x\n{key},4\n2,3\n")
    with pytest.raises(ps.DataError, match="held integers.*refit"):
        scaler.update(tmp_path / "codes.csv")
    (tmp_path / "numbers.csv").write_text("g,x\n1,4\n3,3\n")
    stats = scaler.update(tmp_path / "numbers.csv").stats.filter(statistic="max_abs")
    assert stats.select("g", "value").rows() == [(1, 4), (2, 2), (3, 3)]


def test_files_with_keys_that_look_like_numbers(tmp_path):
    scaler = ps.fit(pl.DataFrame({"g": ["7", "a"], "x": [1, 2]}), X.max_abs(), by="g")
    (tmp_path / "a.csv").write_text("g,x\n7,4\n8,3\n")
    (tmp_path / "b.csv").write_text("g,x\n8,5\n09,6\n")
    with ThreadPoolExecutor(2) as executor:
        stats = scaler.update(tmp_path, executor=executor).stats.filter(statistic="max_abs")
    assert stats.select("g", "value").rows() == [("09", 6), ("7", 4), ("8", 5), ("a", 2)]


@pytest.mark.parametrize(
    "op", [call("standard"), call("mean_abs"), call("unit_norm", "l1")], ids=str
)
def test_a_fit_and_an_update_each_take_one_pass(op, frame, monkeypatch):
    passes, read = [], ps.scheduler.passes._pass
    monkeypatch.setattr(
        "polars_scale.scheduler.passes._pass", lambda *a: passes.append(0) or read(*a)
    )
    ps.fit(frame.lazy(), X.log1p(), op.on(X)).update(frame.lazy())
    assert len(passes) == 2


@pytest.mark.parametrize("op", REFUSED, ids=ids(REFUSED))
def test_a_step_that_needs_the_old_rows_says_to_refit(op, frame):
    with pytest.raises(ps.DataError, match=f"update: {op.name}.* on column 'x' needs .*refit"):
        ps.fit(frame, ps.step("y").standard(), op.on(X)).update(frame)


def test_a_second_step_that_learns_and_an_old_file_say_to_refit(frame):
    with pytest.raises(ps.DataError, match=r"min_max\(\) on column 'x' .*another step.*refit"):
        ps.fit(frame, X.standard(), ps.step("y", "x").min_max()).update(frame)
    mixed = ps.step("y").standard(), ps.step("y", "p").unit_norm_rows(), ps.step("p").max_abs()
    with pytest.raises(ps.DataError, match="'p' .*another step.*refit"):
        ps.fit(frame, mixed).update(frame)
    with pytest.raises(ps.DataError, match="standard.*version 1.*refit"):
        as_version_1(ps.fit(frame, X.standard())).update(frame)


@pytest.mark.parametrize(("role", "column"), [("weights", "w"), ("fit_on", "train")])
def test_weights_and_rows_go_to_the_steps_that_had_them(role, column, frame):
    steps = X.standard(**{role: column}), ps.step("y").standard()
    scaler = ps.from_json(ps.fit(frame[:90], steps).to_json())
    with pytest.raises(ps.DataError, match=f"'x' was fitted with {role}; pass {role}="):
        scaler.update(frame[90:])
    assert_frame_equal(
        scaler.update(frame[90:], **{role: column}).stats, ps.fit(frame, steps).stats
    )
    other = ps.step("y").standard(**{role: pl.col(column).fill_null(strategy="one")})
    with pytest.raises(ps.DataError, match=f"different {role}.*refit"):
        ps.fit(frame, steps[0], other).update(frame, **{role: column})


def test_the_command_line(frame, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    frame[:90].write_parquet("old.parquet")
    frame[90:].write_csv("new.csv")
    fit = "fit old.parquet --step standard --by g --weights w --fit-on train -o s.json"
    update = "update s.json new.csv --fit-on train -o s.json"
    assert run(fit.split()) == 0
    assert run(update.split()) == 1
    assert "fitted with weights" in capsys.readouterr().err
    assert run(f"{update} --weights w -o new.csv".split()) == 2
    assert run(f"{update} --weights w".split()) == 0
    assert "read 150 rows from 1 file" in capsys.readouterr().err
    step = ps.step("x", "y", "p").standard(weights="w", fit_on="train")
    assert_frame_equal(ps.load("s.json").stats, ps.fit(frame, step, by="g").stats)


def test_a_missing_column_is_named(frame):
    for name in "xg":
        with pytest.raises(ps.DataError, match=f"update: .*'{name}'"):
            ps.fit(frame, X.standard(), by="g").update(frame.drop(name))
