"""Formulas as one SQL query, built with sqlglot. A missing value is NULL.

Databases raise an error where IEEE arithmetic gives NaN or infinity, and one such row would fail
the whole query. So each operation that can raise is guarded.
"""

import math
import sys
from collections.abc import Hashable, Iterable, Mapping, Sequence
from datetime import date
from functools import cache
from typing import Any, NamedTuple

import sqlglot
from sqlglot import exp

from polars_scale.errors import DataError
from polars_scale.formula import graph
from polars_scale.formula.operations import Value

Sql = Any
"""A sqlglot expression."""

_LARGEST, _SMALLEST = sys.float_info.max, 2.0**-1073
_ROW = "t"
_MOST_COLUMNS = 1600  # PostgreSQL selects at most 1,664.
_MOST_JOINS = 60  # SQLite joins at most 64 tables.
# Templates in sqlglot's own dialect. The operands are :a, :b and :c.
_TEMPLATES = {
    **{"add": ":a + :b", "subtract": ":a - :b", "multiply": ":a * :b", "divide": ":a / :b"},
    **{"less": ":a < :b", "less_equal": ":a <= :b", "equal": ":a = :b"},
    **{"and": ":a AND :b", "or": ":a OR :b", "not": "NOT :a"},
    **{"abs": "ABS(:a)", "floor": "FLOOR(:a)", "exp": "EXP(:a)", "power": "POWER(:a, :b)"},
    "sqrt": "SQRT(ABS(:a))",
    "log": "LN(NULLIF(ABS(:a), 0))",
    "is_missing": ":a IS NULL",
    "overflows": "ABS(:a) < :inf AND NOT COALESCE(ABS(:b) < :inf, FALSE)",
    "where": "CASE WHEN :a THEN :b ELSE :c END",
}
# PostgreSQL raises when a result overflows, and when it underflows to zero.
_RANGE_GUARDS = {
    **{
        op: f"""CASE WHEN ABS(:a) < 1e291 OR ABS(:b) < 1e291 THEN :a {sign} :b
            WHEN ABS(:a / 2 {sign} :b / 2) > :largest / 2 THEN SIGN(:a / 2 {sign} :b / 2) * :inf
            ELSE :a {sign} :b END"""
        for op, sign in (("add", "+"), ("subtract", "-"))
    },
    "multiply": """CASE WHEN ABS(:b) > 1 THEN
        CASE WHEN ABS(:a) >= :largest / ABS(:b) THEN SIGN(:a) * SIGN(:b) * :inf ELSE :a * :b END
        WHEN ABS(:a) < :smallest / NULLIF(ABS(:b), 0) THEN 0 ELSE :a * :b END""",
    "divide": """CASE WHEN ABS(:b) > 1
        THEN CASE WHEN ABS(:a) < :smallest * ABS(:b) THEN 0 ELSE :a / :b END
        WHEN ABS(:a) >= :largest * ABS(:b) THEN SIGN(:a) * SIGN(:b) * :inf ELSE :a / :b END""",
    "exp": "CASE WHEN :a > 709.782712893 THEN :inf WHEN :a < -745 THEN 0 ELSE EXP(:a) END",
    "power": """CASE WHEN :b = 0 THEN 1 WHEN ABS(:b) < 709.78 / ABS(LN(:a)) THEN POWER(:a, :b)
        WHEN SIGN(:b) * LN(:a) > 0 THEN :inf WHEN :b IS NOT NULL THEN 0 END""",
}


class Output(NamedTuple):
    """A column of the result: a number, an index, a flag, or the label that a number stands for."""

    value: Value
    kind: type
    labels: Sequence[str] = ()


class Input(NamedTuple):
    """A column of the table: a number, or a label that stands for its place among `labels`."""

    column: str
    labels: Sequence[str] = ()


@cache
def _parsed(template: str) -> Sql:
    tree = sqlglot.parse_one(template)
    for division in tree.find_all(exp.Div):
        division.set("typed", True)  # Every operand is a double already, so it needs no cast.
    return tree


def _filled(template: str, **operands: Sql) -> Sql:
    def fill(node: Sql) -> Sql:
        if not isinstance(node, exp.Placeholder):
            return node
        operand = operands[node.name]
        both_are_operators = all(
            isinstance(n, exp.Binary | exp.Not) for n in (operand, node.parent)
        )
        return exp.paren(operand) if both_are_operators else operand.copy()

    return _parsed(template).transform(fill)


def _column(name: str, table: str = _ROW) -> Sql:
    """SQLite would read an unknown name as text, unless it has a table."""
    return exp.column(exp.to_identifier(name, quoted=True), table)


def _require_room(n_columns: int) -> None:
    if n_columns > _MOST_COLUMNS:
        raise DataError(
            f"SQL cannot express a stage of {n_columns:,} intermediate columns, above its limit of "
            f"{_MOST_COLUMNS:,}; export fewer columns at a time with columns="
        )


class Query:
    """A chain of common table expressions (CTEs), one for each stage of the formulas."""

    def __init__(self, dialect: str) -> None:
        self._dialect = dialect
        self._ctes: list[tuple[Sql, Sql]] = []
        self._tables: dict[Hashable, str] = {}
        self._joins: list[Sql] = []
        self._names: dict[Value, Sql] = {}
        self._limits = {
            "largest": self._literal(_LARGEST),
            "smallest": self._literal(_SMALLEST),
            "inf": self._literal(math.inf),
        }

    def text(
        self,
        table: str,
        kept: Sequence[str],
        keys: Mapping[str, Sequence[Any]],
        inputs: Mapping[Hashable, Input],
        outputs: Mapping[str, Output],
    ) -> str:
        """The query. Group `g` has entry `g` of each key, and other rows take the last entry."""
        values = graph.lowered(
            [o.value for o in outputs.values()], {*_TEMPLATES, "take", "polynomial"}
        )
        order = graph.in_order(values)
        repeated = {o for value in order if self._repeats_operands(value) for o in value.operands}
        stages = graph.stages(values, repeated)

        carried = {f"kept_{i}": _column(name) for i, name in enumerate(kept)}
        fresh = {
            v: self._read(inputs[v.option]) for v in order if v.op == "input" and v.option in inputs
        }
        fresh |= self._by_group(keys, order)
        name, schema, catalog, *_ = [*reversed(table.split(".")), "", ""]
        source = exp.table_(name, schema, catalog, quoted=True)
        for number, stage in enumerate([*stages, []]):
            later = [value for values_ in stages[number:] for value in values_]
            known = {*self._names, *fresh}
            reads = {o for v in graph.in_order([*later, *values], known) for o in v.operands}
            columns = {
                v: sql for v, sql in (self._names | fresh).items() if v in reads or v in values
            }
            names = {value: f"v{number}_{i}" for i, value in enumerate(columns)}
            select = self._select(carried | {names[v]: sql for v, sql in columns.items()}, source)
            # A database that merged many stages into one would copy each value for every use.
            if self._dialect != "duckdb" and (len(stages) > 3 or len(select.args["joins"]) > 1):
                select = select.offset(0)
            source = exp.table_(self._add_cte(select))
            carried = {name: _column(name) for name in carried}
            self._names = {value: _column(name) for value, name in names.items()}
            fresh = {value: self._sql(value) for value in stage}

        results = dict(zip(kept, carried.values(), strict=True))
        for (name, output), value in zip(outputs.items(), values, strict=True):
            results[name] = self._written(output, self._sql(value))
        query = self._select(results, source)
        for alias, body in self._ctes:
            query = query.with_(alias, body, copy=False)
        return str(query.sql(self._dialect, copy=False, pretty=True))

    def _select(self, columns: Mapping[str, Sql], source: Sql) -> Sql:
        _require_room(len(columns))
        aliased = (
            exp.alias_(sql, exp.to_identifier(n, quoted=True), copy=False)
            for n, sql in columns.items()
        )
        select = exp.select(*aliased, copy=False).from_(source.as_(_ROW), copy=False)
        select.set("joins", self._joins)
        self._joins = []
        return select

    def _add_cte(self, body: Sql, columns: Iterable[str] = ()) -> str:
        name = f"polars_scale_{len(self._ctes)}"
        names = [exp.to_identifier(column, quoted=True) for column in columns]
        self._ctes.append((exp.TableAlias(this=exp.to_identifier(name), columns=names), body))
        return name

    def _table(self, identity: Hashable, columns: Mapping[str, Sequence[Any]], alias: str) -> Sql:
        """A table of literals. It is written once, however often it is used."""
        if identity not in self._tables:
            _require_room(len(columns))
            rows = zip(*columns.values(), strict=True)
            tuples = [exp.Tuple(expressions=[self._literal(cell) for cell in row]) for row in rows]
            name = exp.TableAlias(this=exp.to_identifier("v"))
            body = exp.select("*").from_(exp.Values(expressions=tuples, alias=name), copy=False)
            self._tables[identity] = self._add_cte(body, columns)
        return exp.table_(self._tables[identity], alias=alias)

    def _matched(self, items: Sequence[Any], given: str, sql: Sql, wanted: str) -> Sql:
        """From a list's "place" to its "item", or the other way."""
        if not len(items):
            return self._literal(math.nan)
        alias, places = f"j{len(self._joins)}", [float(place) for place in range(len(items))]
        table = self._table(id(items), {"place": places, "item": list(items)}, alias)
        matches = _filled(":a = :b", a=_column(given, alias), b=sql)
        if len(self._joins) >= _MOST_JOINS:
            return exp.select(_column(wanted, alias)).from_(table).where(matches).subquery()
        self._joins.append(exp.Join(this=table, side="LEFT", on=matches))
        return _column(wanted, alias)

    def _by_group(self, keys: Mapping[str, Sequence[Any]], order: list[Value]) -> dict[Value, Sql]:
        """Each coefficient of each row's group, from one join on the keys."""
        lookups = [value for value in order if value.op == "lookup"]
        if not lookups:
            return {}
        tables = [[float(number) for number in value.operands[0].option] for value in lookups]
        columns = {f"k{i}": key for i, key in enumerate(keys.values())}
        columns |= {f"c{i}": table[:-1] for i, table in enumerate(tables)}
        columns["seen"], alias, matches = [True] * (len(tables[0]) - 1), "g", []
        for i, (name, key) in enumerate(keys.items()):
            matches.append(self._same_key(_column(name), _column(f"k{i}", alias), key))
        known = self._table("groups", columns, alias)
        self._joins.append(exp.Join(this=known, side="LEFT", on=exp.and_(*matches)))
        return {
            value: _column(f"c{i}", alias)
            if math.isnan(table[-1])
            else _filled(
                _TEMPLATES["where"],
                a=_column("seen", alias),
                b=_column(f"c{i}", alias),
                c=self._literal(table[-1]),
            )
            for i, (value, table) in enumerate(zip(lookups, tables, strict=True))
        }

    def _same_key(self, given: Sql, known: Sql, values: Sequence[Any]) -> Sql:
        example = next((value for value in values if value is not None), None)
        if example is None:
            return given.is_(exp.null())
        if isinstance(example, str):  # Otherwise the number 1 could match both '1' and '01'.
            given = exp.cast(given, "TEXT")
        if None not in values:
            return given.eq(known)
        # IS NOT DISTINCT FROM says the same, but PostgreSQL has no hash join for it.
        template = "COALESCE(:a, :c) = COALESCE(:b, :c) AND (:a IS NULL) = (:b IS NULL)"
        return _filled(template, a=given, b=known, c=self._literal(example))

    def _read(self, given: Input) -> Sql:
        column = _column(given.column)
        if given.labels:
            return self._matched(
                given.labels, "item", _filled("CAST(:a AS TEXT)", a=column), "place"
            )
        if self._dialect == "sqlite":  # Its cast turns any text into a number.
            return _filled(
                "CASE WHEN CAST(:a AS DOUBLE) = :a THEN CAST(:a AS DOUBLE) END", a=column
            )
        return _filled("NULLIF(CAST(:a AS DOUBLE), CAST('NaN' AS DOUBLE))", a=column)

    def _written(self, output: Output, sql: Sql) -> Sql:
        if output.kind is str:
            return self._matched(output.labels, "place", sql, "item")
        return _filled(
            {float: ":a", int: "CAST(:a AS INT)", bool: ":a = 1"}[output.kind], a=sql
        ).unnest()

    def _guard(self, value: Value) -> str | None:
        """The template that keeps PostgreSQL from raising, unless the operands rule that out."""
        if self._dialect != "postgres" or value.op not in _RANGE_GUARDS:
            return None
        is_small = any(graph.size_range(operand)[1] < 1e291 for operand in value.operands)
        return None if value.op in ("add", "subtract") and is_small else _RANGE_GUARDS[value.op]

    def _repeats_operands(self, value: Value) -> bool:
        return value.op in ("polynomial", "take") or self._guard(value) is not None

    def _sql(self, value: Value) -> Sql:
        if value in self._names:
            return self._names[value]
        if value.op == "constant":
            return self._literal(value.option)
        if value.op == "take":
            table, index = value.operands
            return self._matched(table.option, "place", self._sql(index), "item")
        operands = dict(zip("abc", map(self._sql, value.operands), strict=False))
        if value.op == "polynomial":  # Its terms stay small, so they need no guards.
            total = self._literal(value.option[0])
            for term in value.option[1:]:
                total = _filled(":b * :a + :c", **operands, b=total, c=self._literal(term))
            return total
        if value.op == "divide" and not graph.size_range(value.operands[1])[0]:
            operands["b"] = _filled("NULLIF(:a, 0)", a=operands["b"])
        return _filled(self._guard(value) or _TEMPLATES[value.op], **operands, **self._limits)

    def _literal(self, value: Any) -> Sql:
        if isinstance(value, date):
            text = exp.Literal.string(value.isoformat())
            return text if self._dialect == "sqlite" else exp.cast(text, "DATE")
        if not isinstance(value, float):
            return exp.convert(value)
        if math.isnan(value):
            return exp.cast(exp.null(), "DOUBLE")
        if self._dialect != "sqlite":
            return exp.Cast(this=exp.Literal.string(repr(float(value))), to=_DOUBLE.copy())
        if math.isinf(value) or (value.is_integer() and abs(value) < 1e15):
            return exp.Literal.number(repr(float(value)).replace("inf", "9e999"))
        # SQLite may misread the last digit of a decimal, but a whole number is exact.
        fraction, exponent = math.frexp(value)
        scale = max(exponent - 53, -1074)
        power = exp.Pow(this=exp.Literal.number(2), expression=exp.Literal.number(scale))
        whole = exp.Literal.number(int(math.ldexp(fraction, exponent - scale)))
        return exp.Mul(this=whole, expression=power)


_DOUBLE = exp.DataType.build("DOUBLE")
