"""The CPU's widest vectors as Numba types, with the usual operators. A number beside a vector fills every lane."""

import operator
from collections.abc import Callable
from itertools import product
from typing import Any, TypeAlias

from llvmlite import ir
from numba.core import cgutils, extending, types
from numba.core.datamodel import models
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, builtin_registry

Vector: TypeAlias = Any
Code: TypeAlias = Any  # a builder, type or value of llvmlite or Numba

_features = cpu_target.target_context.codegen().magic_tuple()[2].split(",")
LANES = 16 if "+avx512f" in _features else 8 if "+avx" in _features else 4
REGISTERS = 32 if "+avx512f" in _features or "+neon" in _features else 16

INT32, INT64, FLOAT = ir.IntType(32), ir.IntType(64), ir.FloatType()


class VectorType(types.Type):
    def __init__(self, lane: Code, lane_code: Code) -> None:
        self.lane, self.code = lane, ir.VectorType(lane_code, LANES)
        super().__init__(f"{lane}x{LANES}")


extending.register_model(VectorType)(lambda manager, vector: models.PrimitiveModel(manager, vector, vector.code))


FLOATS = VectorType(types.float32, FLOAT)
INTS = VectorType(types.int32, INT32)
MASK = VectorType(types.boolean, ir.IntType(1))


def instruction(result: Code, *parameters: Code) -> Callable[[Callable[..., Code]], Callable[..., Any]]:
    """Makes a function that writes LLVM code, `emit(builder, *values)`, callable from compiled code."""

    def define(emit: Callable[..., Code]) -> Callable[..., Any]:
        def handle(*values: Any) -> Any:
            raise TypeError(f"Only compiled code can call {emit.__name__}.")

        _implement(handle, emit, result, parameters)
        return handle

    return define


def _implement(function: Any, emit: Callable[..., Code], result: Code, parameters: tuple[Code, ...]) -> None:
    """Tells Numba the function's types and code. Each argument is converted to its parameter's type."""

    def is_ours(kinds: tuple[Code, ...]) -> bool:
        # Python's operators keep their usual meaning unless a vector is among their arguments.
        return function.__module__ == __name__ or any(isinstance(kind, VectorType) for kind in kinds)

    def fits(given: Code, wanted: Code) -> bool:
        return bool(given == wanted or (wanted != MASK and isinstance(given, types.Number | types.Boolean)))

    def lower(context: Code, builder: Code, signature: Code, values: Code) -> Code:
        def converted(value: Code, given: Code, wanted: Code) -> Code:
            if isinstance(wanted, VectorType) and given != wanted:
                return broadcast(builder, context.cast(builder, value, given, wanted.lane))
            return context.cast(builder, value, given, wanted)

        value = emit(builder, *map(converted, values, signature.args, parameters))
        return context.get_dummy_value() if result == types.void else value

    class Template(AbstractTemplate):
        key = function

        def generic(self, given: Code, keywords: Code) -> Code:
            if is_ours(given) and len(given) == len(parameters) and all(map(fits, given, parameters)):
                return result(*map(types.unliteral, given))
            return None

    builtin_registry.register_global(function, types.Function(Template))
    choices = [(one, types.Number) if isinstance(one, VectorType) else (types.Any,) for one in parameters]
    for kinds in filter(is_ours, product(*choices)):
        extending.lower_builtin(function, *kinds)(lower)


def broadcast(builder: Code, value: Code) -> Code:
    empty = ir.Constant(ir.VectorType(value.type, LANES), None)
    return builder.shuffle_vector(builder.insert_element(empty, value, INT32(0)), empty, INTS.code(None))


def call(builder: Code, name: str, result: Code, *values: Code, fastmath: tuple[str, ...] = ()) -> Code:
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values, fastmath=fastmath)


def _operator(function: Any, result: VectorType, kind: VectorType, name: str, *first: str, **options: Any) -> None:
    _implement(function, lambda builder, a, b: getattr(builder, name)(*first, a, b, **options), result, (kind, kind))


# "contract" lets a product and a sum fuse. Nothing is reordered, and NaN and infinity keep their meaning.
for _name, _code in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _operator(getattr(operator, _name), FLOATS, FLOATS, _code, flags=("contract",))
    _operator(getattr(operator, f"i{_name}"), FLOATS, FLOATS, _code, flags=("contract",))
for _name, _code in {
    "add": "add",
    "mul": "mul",
    "xor": "xor",
    "and_": "and_",
    "lshift": "shl",
    "rshift": "ashr",
}.items():
    _operator(getattr(operator, _name), INTS, INTS, _code)
for _name, _code in {"lt": "<", "gt": ">", "eq": "=="}.items():
    _operator(getattr(operator, _name), MASK, FLOATS, "fcmp_ordered", _code)
    _operator(getattr(operator, _name), MASK, INTS, "icmp_signed", _code)
_operator(operator.ne, MASK, FLOATS, "fcmp_unordered", "!=")
_implement(operator.neg, lambda builder, a: builder.fneg(a), FLOATS, (FLOATS,))
_implement(abs, lambda builder, a: call(builder, f"llvm.fabs.v{LANES}f32", a.type, a), FLOATS, (FLOATS,))


@instruction(FLOATS, FLOATS)
def floats(builder: Code, number: Code) -> Code:
    return number


@instruction(INTS, INTS)
def ints(builder: Code, number: Code) -> Code:
    return number


@instruction(INTS)
def lane_numbers(builder: Code) -> Code:
    return INTS.code(list(range(LANES)))


@instruction(FLOATS, MASK, FLOATS, FLOATS)
def where(builder: Code, mask: Code, chosen: Code, otherwise: Code) -> Code:
    return builder.select(mask, chosen, otherwise)


@instruction(FLOATS, FLOATS)
def sqrt(builder: Code, values: Code) -> Code:
    return call(builder, f"llvm.sqrt.v{LANES}f32", FLOATS.code, values)


@instruction(types.float32, FLOATS)
def total(builder: Code, values: Code) -> Code:
    return call(builder, f"llvm.vector.reduce.fadd.v{LANES}f32", FLOAT, FLOAT(-0.0), values, fastmath=("reassoc",))


@instruction(types.float32, FLOATS)
def first_lane(builder: Code, values: Code) -> Code:
    return builder.extract_element(values, INT32(0))


@instruction(FLOATS, INTS)
def to_floats(builder: Code, values: Code) -> Code:
    return builder.sitofp(values, FLOATS.code)


@instruction(INTS, FLOATS)
def bits_of(builder: Code, values: Code) -> Code:
    return builder.bitcast(values, INTS.code)


@instruction(FLOATS, INTS)
def from_bits(builder: Code, bits: Code) -> Code:
    return builder.bitcast(bits, FLOATS.code)
