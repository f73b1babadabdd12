"""Formulas as the nodes of an ONNX graph of doubles. A missing value is NaN."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from onnx import ModelProto, TensorProto, helper, numpy_helper

from polars_scale.formula import graph
from polars_scale.formula.operations import Value

_ML = "ai.onnx.ml"
_NODES = {
    **{"add": "Add", "subtract": "Sub", "multiply": "Mul", "divide": "Div", "power": "Pow"},
    **{"abs": "Abs", "floor": "Floor", "sqrt": "Sqrt", "log": "Log", "exp": "Exp"},
    **{"less": "Less", "less_equal": "LessOrEqual", "equal": "Equal", "is_missing": "IsNaN"},
    **{"and": "And", "or": "Or", "not": "Not", "where": "Where"},
}
_CONDITIONS = ("less", "less_equal", "equal", "is_missing", "and", "or", "not")
_TYPES = {float: TensorProto.DOUBLE, int: TensorProto.INT64, str: TensorProto.STRING}


def _adapted(value: Value) -> Value:
    """ONNX Runtime has no `Where` that chooses between conditions."""
    if value.op == "where" and any(
        branch.op in _CONDITIONS or type(branch.option) is bool for branch in value.operands[1:]
    ):
        condition, a, b = value.operands
        return (condition & a) | (~condition & b)
    return value


class Model:
    """An ONNX model under construction. Its methods take and give the names of tensors."""

    def __init__(self, inputs: Mapping[str, type]) -> None:
        self._inputs = inputs
        self._nodes: list[Any] = []
        self._constants: list[Any] = []
        self._prefix = "polars_scale/"

    def node(self, op: str, *inputs: str, **attributes: Any) -> str:
        """Add one node."""
        name = f"{self._prefix}{op}{len(self._nodes)}"
        self._nodes.append(helper.make_node(op, inputs, [name], **attributes))
        return name

    def constant(self, values: Any, dtype: type) -> str:
        """Add a scalar or a table."""
        name = f"{self._prefix}constant{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.array(values, dtype), name))
        return name

    def _scalar(self, value: float) -> str:
        """A constant. ONNX Runtime would skip arithmetic with a scalar very near 0 or 1."""
        name = self.constant(value, type(value))
        if value not in (0, 1) and (abs(value) < 1e-37 or abs(value - 1) < 1e-6):
            return self.node("Expand", name, self.node("Shape", next(iter(self._inputs))))
        return name

    def _mapped(self, keys: str, numbers: Mapping[Any, int], default: int) -> str:
        """The number of each text or integer."""
        if not numbers:
            fill = helper.make_tensor("fill", TensorProto.INT64, [1], [default])
            return self.node("ConstantOfShape", self.node("Shape", keys), value=fill)
        kind = "keys_strings" if isinstance(next(iter(numbers)), str) else "keys_int64s"
        options = {kind: list(numbers), "values_int64s": list(numbers.values())}
        return self.node("LabelEncoder", keys, domain=_ML, default_int64=default, **options)

    def group_number(self, keys: Mapping[str, Sequence[Any]]) -> str:
        """The entry of `keys` that each row has, or their length. No row has one with a null."""
        rows = list(zip(*keys.values(), strict=True))
        # Each key is numbered together with those before it, so no number exceeds the groups².
        codes = {group: 0 for group, row in enumerate(rows) if None not in row}
        size, result = len(rows) + 1, self.constant(0, int)
        for place, name in enumerate(keys):
            own = {rows[group][place]: group for group in codes}
            pairs = {group: code * size + own[rows[group][place]] for group, code in codes.items()}
            numbers = {pair: group for group, pair in pairs.items()}
            codes = {group: numbers[pair] for group, pair in pairs.items()}
            before = self.node("Mul", result, self.constant(size, int))
            pair = self.node("Add", before, self._mapped(name, own, len(rows)))
            result = self._mapped(pair, numbers, len(rows))
        return result

    def label_number(self, texts: str, labels: Sequence[str]) -> str:
        """The place of each text among the labels, or NaN."""
        place = self._mapped(texts, {text: i for i, text in enumerate(labels)}, len(labels))
        return self.node("Gather", self.constant([*range(len(labels)), np.nan], float), place)

    def label(self, numbers: str, labels: Sequence[str]) -> str:
        """The label at each place, or "" for NaN."""
        return self.take(self.constant([*labels, ""], object), len(labels) + 1, numbers)

    def take(self, table: str, length: int, index: str) -> str:
        """The items of a table at indices that are doubles. Outside it, they give the last item."""
        last = self.constant(length - 1, float)
        not_negative = self.node("GreaterOrEqual", index, self.constant(0, float))
        inside = self.node("And", not_negative, self.node("Less", index, last))
        place = self.node("Cast", self.node("Where", inside, index, last), to=TensorProto.INT64)
        return self.node("Gather", table, place)

    def formulas(self, outputs: Sequence[Value], inputs: Mapping[Hashable, str]) -> list[str]:
        """Add the nodes that compute some values."""
        outputs = graph.lowered(outputs, {*_NODES, "take"}, _adapted)
        names: dict[Value, str] = {}
        for value in graph.in_order(outputs):
            operands = [names[operand] for operand in value.operands]
            match value.op:
                case "input":
                    names[value] = inputs[value.option]
                case "constant":
                    names[value] = self._scalar(value.option)
                case "table":
                    names[value] = self.constant(np.append(value.option, np.nan), float)
                case "lookup":
                    names[value] = self.node("Gather", *operands)
                case "take":
                    length = len(value.operands[0].option) + 1
                    names[value] = self.take(operands[0], length, operands[1])
                case op:
                    names[value] = self.node(_NODES[op], *operands)
        return [names[output] for output in outputs]

    def finished(self, outputs: Mapping[str, tuple[str, type]]) -> ModelProto:
        """The model, with each output's tensor and type."""
        renames = [
            helper.make_node("Identity", [own], [name]) for name, (own, _) in outputs.items()
        ]
        body = helper.make_graph(
            self._nodes + renames,
            "polars_scale",
            [_column(name, kind) for name, kind in self._inputs.items()],
            [_column(name, kind) for name, (_, kind) in outputs.items()],
            self._constants,
        )
        opsets = [helper.make_opsetid("", 20), helper.make_opsetid(_ML, 2)]
        return helper.make_model(
            body, producer_name="polars_scale", opset_imports=opsets, ir_version=9
        )


def _column(name: str, kind: type) -> Any:
    return helper.make_tensor_value_info(name, _TYPES[kind], ["rows"])
