"""Sixteen singles that a kernel computes with as one value, in the processor's vector registers.

numba vectorises a loop only if it can prove that the arrays in it do not overlap, and with a record's it cannot. Lanes
take the usual operators, with each other and with numbers. A comparison gives 1 or 0 in each lane. The bodies of the
functions here say in NumPy what the compiled ones do.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import lower_builtin, lower_cast, lower_getattr_generic, lower_setattr_generic
from numba.core.typeconv import Conversion
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_getattr, infer_global
from numba.extending import models, register_model

from scd.jit import inlined

LANES = 16
Lanes = Any
Function = TypeVar("Function", bound=Callable[..., Any])

_SINGLES, _WORDS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(ir.IntType(32), LANES)
_NUMBERS = (types.Float, types.Integer, types.Boolean)


class _LanesType(types.Type):  # type: ignore[misc]
    def can_convert_from(self, context: Any, other: Any) -> Any:
        return Conversion.safe if isinstance(other, _NUMBERS) else None


class _LanedRecord(types.Type):  # type: ignore[misc]
    def __init__(self, record: Any) -> None:
        self.record = record
        super().__init__(f"laned{record._code}")

    def field(self, name: str) -> Any:
        return _LANES if isinstance(kind := self.record.typeof(name), types.NestedArray) else kind


_LANES = _LanesType("lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _SINGLES))
register_model(_LanedRecord)(lambda manager, kind: models.PrimitiveModel(manager, kind, cgutils.voidptr_t))


@lower_cast(types.Number, _LanesType)  # type: ignore[untyped-decorator]
@lower_cast(types.Boolean, _LanesType)  # type: ignore[untyped-decorator]
def _spread(context: Any, builder: Any, kind: Any, _: Any, number: Any) -> Any:
    single = context.cast(builder, number, kind, types.float32)
    first = builder.insert_element(_SINGLES(None), single, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _WORDS(None))


def _define(function: Function, typed: Callable[..., Any], built: Callable[..., Any], *kinds: Any) -> Function:
    """`typed` gives the signature for some argument types, or None; `built` writes the instructions."""
    template = type("Template", (AbstractTemplate,), {"key": function, "generic": lambda _, given, __: typed(*given)})
    infer_global(function, types.Function(template))
    lower_builtin(function, *kinds)(built)
    return function


def _on_lanes(count: int, build: Callable[..., Any], result: Any = _LANES) -> Callable[[Function], Function]:
    def typed(*given: Any) -> Any:
        fits = len(given) == count and _LANES in given and all(isinstance(g, (_LanesType, *_NUMBERS)) for g in given)
        return result(*[_LANES] * count) if fits else None

    return lambda function: _define(
        function, typed, lambda _, builder, __, values: build(builder, *values), *[_LanesType] * count
    )


def _compared(sign: str) -> Callable[..., Any]:
    return lambda builder, one, other: builder.uitofp(builder.fcmp_ordered(sign, one, other), _SINGLES)


def _chosen(sign: str) -> Callable[..., Any]:
    return lambda builder, one, other: builder.select(builder.fcmp_ordered(sign, one, other), one, other)


def _intrinsic(name: str) -> Callable[..., Any]:
    kind = ir.FunctionType(_SINGLES, [_SINGLES])
    return lambda builder, value: builder.call(
        cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f32"), [value]
    )


def _folded(combine: Callable[..., Any]) -> Callable[..., Any]:
    def build(builder: Any, value: Any) -> Any:
        for bit in (8, 4, 2, 1):
            partners = builder.shuffle_vector(value, value, _WORDS([lane ^ bit for lane in range(LANES)]))
            value = combine(builder, value, partners)
        return builder.extract_element(value, ir.IntType(32)(0))

    return build


for _name, _instruction in (("add", "fadd"), ("sub", "fsub"), ("mul", "fmul"), ("truediv", "fdiv")):
    for _operator in (_name, f"i{_name}"):
        _on_lanes(2, getattr(ir.IRBuilder, _instruction))(getattr(operator, _operator))
for _operator, _sign in (("lt", "<"), ("le", "<="), ("gt", ">"), ("ge", ">=")):
    _on_lanes(2, _compared(_sign))(getattr(operator, _operator))
_on_lanes(1, _intrinsic("fabs"))(abs)


@_on_lanes(2, _chosen(">"))
def larger(one: Lanes, other: Lanes) -> Lanes:
    return np.maximum(one, other)


@_on_lanes(2, _chosen("<"))
def smaller(one: Lanes, other: Lanes) -> Lanes:
    return np.minimum(one, other)


@_on_lanes(3, lambda builder, test, *choices: builder.select(builder.fcmp_ordered(">", test, _SINGLES(None)), *choices))
def where(test: Lanes, if_so: Lanes, otherwise: Lanes) -> Lanes:
    return np.where(test > 0, if_so, otherwise)


@_on_lanes(1, _intrinsic("sqrt"))
def root(values: Lanes) -> Lanes:
    return np.sqrt(values)


@_on_lanes(1, _folded(_chosen(">")), types.float32)
def highest(values: Lanes) -> float:
    return float(np.max(values))


@_on_lanes(1, _folded(ir.IRBuilder.fadd), types.float32)
def total(values: Lanes) -> float:
    return float(np.sum(values))


@_on_lanes(1, lambda builder, values: builder.sitofp(builder.bitcast(values, _WORDS), _SINGLES))
def _bits(values: Lanes) -> Lanes:
    return values.view(np.int32).astype(np.float32)


def _fraction_bits(builder: Any, values: Any) -> Any:
    fraction = builder.and_(builder.bitcast(values, _WORDS), _WORDS([(1 << 23) - 1] * LANES))
    return builder.bitcast(builder.or_(fraction, _WORDS([127 << 23] * LANES)), _SINGLES)


@_on_lanes(1, _fraction_bits)
def _mantissa(values: Lanes) -> Lanes:
    return 2 * np.frexp(values)[0]


@inlined
def log(values: Lanes) -> Lanes:
    """To within 0.0002. A single's bits, read as a number, are its logarithm but for a bulge between powers of 2."""
    fraction = _mantissa(values) - 1
    bulge = fraction * (1 - fraction) * (0.4427 + fraction * (0.0833 * fraction - 0.24735))
    return math.log(2) * (_bits(values) * 2.0**-23 - 127 + bulge)


def replaced(values: Lanes, lane: int, number: float) -> Lanes:
    """To store one number and then load all sixteen would stall the processor."""
    return np.where(np.arange(LANES) == lane, number, values)


def loaded(singles: Any, first: int) -> Lanes:
    return singles[first : first + LANES]


def store(singles: Any, first: int, values: Lanes) -> None:
    singles[first : first + LANES] = values


def _place(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    return builder.bitcast(builder.gep(data, [values[1]]), _SINGLES.as_pointer())


def _store(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    builder.store(values[2], _place(context, builder, signature, values), align=4)
    return context.get_dummy_value()


def _in_singles(result: Any, *more: Any) -> Callable[..., Any]:
    def typed(array: Any, *_: Any) -> Any:
        fits = (array.dtype, array.ndim, array.layout) == (types.float32, 1, "C")
        return result(array, types.intp, *more) if fits else None

    return typed


def laned(record: Any) -> Any:
    """A view of a record, in which each field of sixteen singles is read and written as lanes."""
    return record


_define(
    loaded,
    _in_singles(_LANES),
    lambda context, builder, *call: builder.load(_place(context, builder, *call), align=4),
    types.Array,
    types.Integer,
)
_define(
    replaced,
    lambda *_: _LANES(_LANES, types.int32, types.float32),
    lambda _, builder, __, values: builder.insert_element(values[0], values[2], values[1]),
    _LanesType,
    types.Integer,
    types.Float,
)
_define(store, _in_singles(types.none, _LANES), _store, types.Array, types.Integer, _LanesType)
_define(
    laned,
    lambda record: _LanedRecord(record)(record),
    lambda _, builder, __, values: builder.bitcast(values[0], cgutils.voidptr_t),
    types.Record,
)


@infer_getattr
class _Fields(AttributeTemplate):  # type: ignore[misc]
    key = _LanedRecord

    def generic_resolve(self, kind: _LanedRecord, name: str) -> Any:
        return kind.field(name)


def _address(context: Any, builder: Any, kind: _LanedRecord, record: Any, name: str) -> Any:
    field = builder.gep(record, [cgutils.intp_t(kind.record.offset(name))])
    return builder.bitcast(field, context.get_value_type(kind.field(name)).as_pointer())


@lower_getattr_generic(_LanedRecord)  # type: ignore[untyped-decorator]
def _read(context: Any, builder: Any, kind: _LanedRecord, record: Any, name: str) -> Any:
    return builder.load(_address(context, builder, kind, record, name), align=4)


@lower_setattr_generic(_LanedRecord)  # type: ignore[untyped-decorator]
def _write(context: Any, builder: Any, signature: Any, values: Any, name: str) -> None:
    (kind, given), (record, value) = signature.args, values
    value = context.cast(builder, value, given, kind.field(name))
    builder.store(value, _address(context, builder, kind, record, name), align=4)
