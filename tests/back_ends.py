"""A fitted scaler on a frame, through each back end. Each gives a frame of the scaled columns."""

import math
import os
import sqlite3
from contextlib import closing
from datetime import date
from functools import cache, partial

import duckdb
import onnx
import onnxruntime
import polars as pl
import psycopg
import pytest

SQL_TYPES = {
    pl.Float64: "DOUBLE PRECISION",
    pl.Int32: "INTEGER",
    pl.Int64: "BIGINT",
    pl.Boolean: "BOOLEAN",
    pl.Date: "DATE",
}


def in_numpy(scaler, frame, *, inverse=False, **options):
    return (scaler.inverse_transform if inverse else scaler.transform)(frame, **options)[
        scaler.columns
    ]


def in_polars(scaler, frame, *, inverse=False, engine="streaming", **options):
    query = (scaler.inverse_transform if inverse else scaler.transform)(frame.lazy(), **options)
    assert "python" not in query.explain().lower()
    result = query.collect(engine=engine)
    assert (result.columns, result.schema) == (frame.columns, query.collect_schema())
    return result[scaler.columns]


def in_python(scaler, frame, *, inverse=False, **options):
    method = scaler.inverse_transform_row if inverse else scaler.transform_row
    records = [method(record, **options) for record in frame.to_dicts()]
    return pl.DataFrame({name: [record[name] for record in records] for name in scaler.columns})


def in_onnx(scaler, frame, **options):
    model = scaler.to_onnx(**options)
    onnx.checker.check_model(model, full_check=True)
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), settings)
    columns = {series.name: series for series in frame}
    feeds = {}
    for given in session.get_inputs():
        series = columns[given.name].alias("")
        if given.type == "tensor(string)":
            series = series.cast(pl.String).fill_null("")
        feeds[given.name] = (series.cast(float) if "double" in given.type else series).to_numpy()
    results = session.run([f"{name}_scaled" for name in scaler.columns], feeds)
    columns = (pl.Series([None if value == "" else value for value in r.tolist()]) for r in results)
    return pl.DataFrame(dict(zip(scaler.columns, columns, strict=True)))


@cache
def connection(dialect):
    if dialect == "postgres":
        if "POLARS_SCALE_POSTGRES" not in os.environ:
            pytest.skip("set POLARS_SCALE_POSTGRES to a connection string, as .ci/run does")
        return psycopg.connect(os.environ["POLARS_SCALE_POSTGRES"], autocommit=True)
    return duckdb.connect(config={"threads": 1}) if dialect == "duckdb" else sqlite3.connect("")


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def in_sql(dialect, scaler, frame, **options):
    query = scaler.to_sql("given", dialect=dialect, keep="row", **options)
    frame = frame.with_columns(row=pl.int_range(pl.len()))
    types = (f"{quoted(n)} {SQL_TYPES.get(type(t), 'TEXT')}" for n, t in frame.schema.items())
    database, rows = connection(dialect), frame.rows()
    database.execute("DROP TABLE IF EXISTS given")
    database.execute(f"CREATE TEMPORARY TABLE given ({', '.join(types)})")
    if dialect == "duckdb":
        database.from_arrow(frame.to_arrow()).insert_into("given")
    else:
        marks = ", ".join(["?" if dialect == "sqlite" else "%s"] * frame.width)
        plain = [[str(v) if isinstance(v, date) else v for v in row] for row in rows]
        with closing(database.cursor()) as cursor:
            cursor.executemany(f"INSERT INTO given VALUES ({marks})", plain)
    cursor = database.execute(query)
    assert [column[0] for column in cursor.description] == [*scaler.by, "row", *scaler.columns]
    results = sorted((row[len(scaler.by) :] for row in cursor.fetchall()), key=lambda row: row[0])
    _, *columns = zip(*results, strict=True)
    assert not any(isinstance(v, float) and math.isnan(v) for column in columns for v in column)
    return pl.DataFrame(dict(zip(scaler.columns, columns, strict=True)))


RAISING = {
    "numpy": in_numpy,
    "polars": in_polars,
    "polars in memory": partial(in_polars, engine="in-memory"),
    "python": in_python,
}
EXPORTS = {
    "onnx": in_onnx,
    **{dialect: partial(in_sql, dialect) for dialect in ("duckdb", "sqlite", "postgres")},
}
BACK_ENDS = RAISING | EXPORTS
