import hashlib
import json
import pickle
import struct
from contextlib import suppress
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from operations import both_engines
from polars.testing import assert_frame_equal
from scipy.stats import yeojohnson

import polars_scale as ps

FIXTURES = Path(__file__).parent / "fixtures"
SAVED = (FIXTURES / "version_1.json").read_text(encoding="utf8")
INPUT = pl.read_parquet(FIXTURES / "version_1_input.parquet")
NEW_IN_A_SCALER = {"unfitted": "null", "min_group_size": 1}
NEW_IN_A_STEP = {"summaries": {}, "running": {}, "training": {}}


def checksum(content):
    """From the description in docs/saved-format.md alone."""

    def bits(number):
        return "7ff8000000000000" if number is None else struct.pack(">d", number).hex()

    def canonical(value):
        if isinstance(value, dict):
            return {name: canonical(member) for name, member in value.items()}
        if isinstance(value, list):
            present = [item for item in value if item is not None]
            if present and all(type(item) in (int, float) for item in present):
                return ["".join(map(bits, value))]
            return [canonical(item) for item in value]
        return bits(value) if type(value) in (int, float) else value

    text = json.dumps(canonical(content), sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return hashlib.sha256(text.encode()).hexdigest()


def load(folder, content):
    path = folder / "scaler.json"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return ps.load(path)


def as_version_1(scaler):
    """The scaler, saved without what version 2 added and then loaded."""
    document = json.loads(scaler.to_json())
    content = {k: v for k, v in document["scaler"].items() if k not in NEW_IN_A_SCALER}
    content["steps"] = [
        {k: v for k, v in step.items() if k not in NEW_IN_A_STEP} for step in content["steps"]
    ]
    old = {"version": 1, "sha256": checksum(content), "scaler": content}
    return ps.from_json(json.dumps(document | old))


def test_a_version_1_file_with_every_kind_of_step_loads_whole(tmp_path):
    assert len({step["scaler"] for step in json.loads(SAVED)["scaler"]["steps"]}) == 18
    scaler = load(tmp_path, SAVED)
    assert_frame_equal(
        scaler.transform(INPUT),
        pl.read_parquet(FIXTURES / "version_1_output.parquet"),
        rel_tol=1e-12,
        abs_tol=1e-12,
    )
    scaler.save(tmp_path / "again.json")
    again = json.loads((tmp_path / "again.json").read_bytes())
    assert again["version"] == 2
    for step in again["scaler"]["steps"]:
        assert step["options"].pop("digits", None) is None
    old = json.loads(SAVED)["scaler"]
    steps = [step | NEW_IN_A_STEP for step in old["steps"]]
    assert again["scaler"] == old | NEW_IN_A_SCALER | {"steps": steps}


def test_a_version_2_file_with_every_kind_of_step_loads_whole():
    text = (FIXTURES / "version_2.json").read_text(encoding="utf8")
    assert len({step["scaler"] for step in json.loads(text)["scaler"]["steps"]}) == 21
    scaler, frame = ps.from_json(text), pl.read_parquet(FIXTURES / "version_2_input.parquet")
    expected = pl.read_parquet(FIXTURES / "version_2_output.parquet")
    assert_frame_equal(scaler.transform(frame), expected, rel_tol=1e-12, abs_tol=1e-12)
    assert json.loads(scaler.to_json())["scaler"] == json.loads(text)["scaler"]
    wild = pl.DataFrame({"g": ["a", "small"], "box_cox": [1e9, 1e9]})
    ends = scaler.inverse_transform(wild, columns="box_cox", outside="clip")["box_cox"]
    fitted = frame.filter("train", pl.col("w") > 0)
    own = fitted.filter(g="a")["box_cox"]
    assert ends.to_list() == pytest.approx([own.max(), fitted["box_cox"].max()])


def test_a_version_2_file_can_be_updated():
    """The fixture was fitted on the first 40 rows."""
    frame = pl.read_parquet(FIXTURES / "version_2_input.parquet")
    rows = {"weights": "w", "fit_on": "train"}
    scaler = ps.load(FIXTURES / "version_2_running.json").update(frame[40:], **rows)
    steps = [
        ps.step("standard", "wide").standard(),
        ps.step("min_max").log1p(),
        ps.step("min_max").min_max(),
        ps.step("mean_abs").mean_abs(),
        ps.step("unit_norm").unit_norm("l1"),
        ps.step("bin_uniform").bin_uniform(3),
    ]
    expected = ps.fit(frame, steps, by="g", unseen="global", min_group_size=4, **rows)
    assert_frame_equal(scaler.transform(frame), expected.transform(frame), rel_tol=1e-9)


def test_a_version_1_group_with_no_fitted_values_still_gives_null():
    frame = pl.DataFrame({"g": ["a", "a", "b"], "x": [1, 3, None]})
    scaler, new = ps.fit(frame, ps.step("x").standard(), by="g"), frame.fill_null(5)
    old = as_version_1(scaler)
    for loaded in (old, ps.from_json(old.to_json())):
        assert both_engines(new, loaded.transform)["x"].to_list() == [-1, 1, None]
        with pytest.raises(ps.DataError, match="g='c'"):
            loaded.transform(new.with_columns(g=pl.lit("c")))
    with pytest.raises(ps.DataError, match="g='b'"):
        ps.from_json(scaler.to_json()).transform(new)
    assert old != scaler


@pytest.mark.parametrize("source", [pl.DataFrame, pl.LazyFrame])
def test_summaries_hold_the_extremes_of_the_entry_that_each_group_uses(source):
    x = [-5, 1, 2, 4, 9, 30]
    frame = source({"g": list("aaaabc"), "x": x, "y": x, "z": [*x[:5], None]})
    steps = ps.step("x").box_cox(strict=False), ps.step("y", "z").yeo_johnson()
    scaler = ps.fit(frame, *steps, ps.step("x").bin_edges([0]), by="g", min_group_size=2)
    saved = json.loads(ps.from_json(scaler.to_json()).to_json())["scaler"]["steps"]
    assert saved[0]["summaries"] == {"min": [1, 1, 1, None], "max": [4, 30, 30, None]}
    assert saved[1]["summaries"]["max"] == [4, 30, 30, None, 4, 9, None, None]
    assert saved[2]["summaries"]["max"] == saved[2]["statistics"]["max"]
    assert "min" not in scaler.stats.filter(step="box_cox")["statistic"]


@pytest.mark.parametrize("source", [pl.DataFrame, pl.LazyFrame])
def test_the_first_statistics_of_a_chain_come_with_its_finite_extremes(source):
    frame = source({"x": [1.0, 10, 100, 1000, 1e4, float("inf")], "y": range(6)})
    x = ps.step("x")
    scaler = ps.fit(frame, x.log(10), x.winsorize(0.2, 0.6), x.standard(), ps.step("y").robust())
    summaries = [step["summaries"] for step in json.loads(scaler.to_json())["scaler"]["steps"]]
    assert summaries == [{}, {"min": [0], "max": [4]}, {}, {}]


def test_options_that_a_fit_refuses_still_load():
    frame = pl.DataFrame({"x": [0] * 8 + [5, 900], "y": range(10)})
    steps = ps.step("x").bin_quantile(4, output="label"), ps.step("y").winsorize(0, 2 / 3)
    document = json.loads(ps.fit(frame, *steps).to_json())
    bins, clip = document["scaler"]["steps"]
    bins["options"]["labels"], clip["options"]["upper"] = list("abcd"), 0.05
    old = ps.from_json(json.dumps(document | {"sha256": checksum(document["scaler"])}))
    assert old.transform(frame).row(-1) == ("b", 6)


def test_scalers_with_the_same_text_are_equal():
    frame, step = pl.DataFrame({"x": [1, 2, 4]}), ps.step("x").robust()
    scaler = ps.fit(frame, step)
    assert {scaler, ps.from_json(scaler.to_json()), ps.fit(frame.reverse(), step)} == {scaler}
    assert scaler not in (ps.fit(frame[1:], step), scaler.to_json())
    with pytest.raises(ps.SavedScalerError, match="cannot load the text: .*truncated"):
        ps.from_json(scaler.to_json()[:-9])


def test_a_power_transform_can_be_rebuilt_from_the_documented_formula(tmp_path):
    frame = pl.DataFrame({"up": [-2.0, 0.5, 3, 40], "down": [-40.0, -3, -0.5, 2]})
    scaler = ps.fit(frame, ps.step("up", "down").yeo_johnson())
    scaler.save(tmp_path / "s.json")
    saved = json.loads((tmp_path / "s.json").read_bytes())["scaler"]["steps"][0]["statistics"]
    for i, result in enumerate(scaler.transform(frame)):
        lmbda, c, mean, std = (saved[name][i] for name in ("lmbda", "pivot", "mean", "std"))
        s, r = (1, lmbda) if c >= 0 else (-1, 2 - lmbda)
        y = s * (yeojohnson(frame[result.name], lmbda) - yeojohnson([c], lmbda)) / (1 + abs(c)) ** r
        assert result.to_list() == pytest.approx(s * (y - mean) / std)


def test_the_checksum_is_as_documented_and_survives_reformatting(tmp_path):
    document = json.loads(SAVED)
    assert checksum(document["scaler"]) == document["sha256"]
    tidied = "\ufeff" + json.dumps(document, indent=2, sort_keys=True).replace(
        "\n", "\r\n"
    ).replace(".0,", ",")
    assert load(tmp_path, tidied).transform(INPUT).equals(load(tmp_path, SAVED).transform(INPUT))


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "empty"),
        (SAVED[:900], "truncated"),
        (SAVED[:5], "truncated"),
        ('{"mean": [1]}', "not a polars_scale file"),
        ('["polars_scale"]', "not a polars_scale file"),
        (pickle.dumps({"format": 1}), "not a polars_scale file"),
        (SAVED.replace('"version": 1', '"version": 3'), "version 3 is newer"),
        (SAVED.replace('"version": 1', '"version": true'), "unknown"),
        (SAVED.replace('"ddof": 1', '"ddof": 0'), "edited"),
        (SAVED.replace('"ddof": 1', '"ddof": NaN'), "NaN"),
        (SAVED.replace('"ddof": 1', '"ddof": 0, "ddof": 1'), "repeats"),
        (SAVED.replace('"ddof": 1', '"ddof": ' + "[" * 20 + "]" * 20), "nested deeper"),
        ('["polars_scale", ' + "[" * 10**6, "nested deeper"),
        (SAVED.replace('"ddof": 1', '"ddof": 1' + "0" * 400), "too large"),
    ],
    ids=lambda value: value if len(value) < 25 and isinstance(value, str) else "",
)
def test_a_bad_file_gets_an_error_that_names_the_cause(content, words, tmp_path):
    with pytest.raises(ps.SavedScalerError, match=f"cannot load .*scaler.json: .*{words}"):
        load(tmp_path, content)


def test_an_oversized_file_is_refused_unread(tmp_path):
    with (tmp_path / "big.json").open("wb") as file:
        file.truncate(2**30 + 1)
    with pytest.raises(ps.SavedScalerError, match="larger than the limit"):
        ps.load(tmp_path / "big.json")


def test_a_failed_save_keeps_the_old_file(tmp_path, monkeypatch):
    scaler = load(tmp_path, SAVED)
    (tmp_path / "scaler.json").write_text("old")
    monkeypatch.setattr("os.fsync", lambda _: (_ for _ in ()).throw(OSError("No space left")))
    with pytest.raises(OSError, match="No space"):
        scaler.save(tmp_path / "scaler.json")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [
        ("scaler.json", "old")
    ]


@given(st.integers(0, len(SAVED) - 1), st.binary(max_size=3), st.integers(0, 3))
def test_a_damaged_file_loads_rightly_or_is_refused(tmp_path_factory, place, inserted, removed):
    folder, data = tmp_path_factory.getbasetemp(), SAVED.encode()
    expected = load(folder, data).transform(INPUT)
    with suppress(ps.SavedScalerError):
        assert (
            load(folder, data[:place] + inserted + data[place + removed :])
            .transform(INPUT)
            .equals(expected)
        )


ODD = st.sampled_from(
    [None, True, -1, 0, 2**31, 2**70, 1e308, 0.5, "", "x", [], [None], [[1]], {}, [10**12] * 4]
)


@given(st.data())
def test_a_forged_file_with_a_right_checksum_works_or_is_refused(tmp_path_factory, data):
    name, version = data.draw(st.sampled_from([("1", 1), ("2", 2), ("2_running", 2)]))
    document = json.loads((FIXTURES / f"version_{name}.json").read_bytes())
    frame = pl.read_parquet(FIXTURES / f"version_{version}_input.parquet")
    parent, key = document, "scaler"
    for _ in range(data.draw(st.integers(1, 7))):
        if isinstance(node := parent[key], dict | list) and node:
            parent, key = (
                node,
                data.draw(
                    st.sampled_from(list(node) if isinstance(node, dict) else range(len(node)))
                ),
            )
    parent[key] = data.draw(ODD)
    document["sha256"] = checksum(document["scaler"])
    with suppress(ps.DataError):
        scaler = load(tmp_path_factory.getbasetemp(), json.dumps(document))
        assert scaler.transform(frame).shape == frame.shape
        assert scaler.update(frame, weights="w", fit_on="train").columns == scaler.columns
