"""The CPU instructions that kernels use: popcounts, and Boolean operations on a whole vector register.

A `Lanes` value holds one bit for each of `LANES` records. It is a plain LLVM vector, which every target can lower,
so the kernels are right on any CPU and only their speed depends on the vector unit.
"""

import operator
from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from linkage_unit.search.kernels.compiling import cpu_features

AVX512 = "avx512f" in cpu_features()
VECTOR_POPCOUNT = "avx512vpopcntdq" in cpu_features()
LANE_WORDS = 8 if AVX512 else 4  # the 64-bit words of a vector register
LANES = 64 * LANE_WORDS
DIGITS = 10  # of a bit-sliced counter, which has a vector for each
CHUNK = 16  # lanes whose counters are read out at once
UNIT = 2**15  # stands for 1 in `within_limit`, whose sums then fit in 32 bits

_OFFSET = types.uint64
_BIT = ir.IntType(1)
_WORD = ir.IntType(64)
_INT = ir.IntType(32)
_VECTOR = ir.VectorType(_WORD, LANE_WORDS)


def _instruction(typer: Callable[..., Any]) -> Callable[..., Any]:
    return cast(Callable[..., Any], intrinsic(typer))


_LanesType: Any = type("Lanes", (types.Type,), {"__module__": __name__, "__qualname__": "_LanesType"})
_lanes = _LanesType("Lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _data(context: Any, builder: Any, signature: Any, arguments: Any, place: int) -> Any:
    """The address of the array that is the argument in this place."""
    return cgutils.create_struct_proxy(signature.args[place])(context, builder, value=arguments[place]).data


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """The address of `array.flat[offset]`, where those are the first two arguments."""
    return builder.gep(_data(context, builder, signature, arguments, 0), [arguments[1]])


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(builder.module.declare_intrinsic(name, fnty=kind), arguments)


@_instruction
def borrowed(_: Any, arrays: Any) -> Any:
    """The same arrays, in tuples of any depth, without an owner whose references numba would count.

    A kernel's caller keeps its arguments alive. numba removes most counting by itself, but not across some branches:
    it would leave four atomic operations for each candidate in `rings._probe`. To see whether a kernel needs this,
    look for `NRT_incref` inside its loops under `NUMBA_DUMP_ASSEMBLY=1`.
    """

    def disown(context: Any, builder: Any, kind: Any, value: Any) -> Any:
        if isinstance(kind, types.Array):
            array = cgutils.create_struct_proxy(kind)(context, builder, value=value)
            array.meminfo = array.meminfo.type(None)
            return array._getvalue()  # public in spite of its name: numba's guide to extending it does the same
        for place, part in enumerate(kind if isinstance(kind, types.BaseTuple) else ()):
            disowned = disown(context, builder, part, builder.extract_value(value, place))
            value = builder.insert_value(value, disowned, place)
        return value

    return arrays(arrays), lambda context, builder, signature, values: disown(context, builder, arrays, values[0])


@_instruction
def popcount(_: Any, word: Any) -> Any:
    """The number of set bits in a word."""
    return types.int64(types.uint64), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


@_instruction
def item(_: Any, array: Any, offset: Any) -> Any:
    """`array.flat[offset]`, without the test for a negative index that keeps loops from being vectorised."""
    return array.dtype(array, _OFFSET), lambda context, builder, *call: builder.load(_address(context, builder, *call))


@_instruction
def word_at(_: Any, bytes_: Any, offset: Any) -> Any:
    """The 32 bits that start at `bytes_.flat[offset]`, however they are aligned."""

    def emit(context: Any, builder: Any, *call: Any) -> Any:
        return builder.load(builder.bitcast(_address(context, builder, *call), _INT.as_pointer()), align=1)

    return types.uint32(bytes_, _OFFSET), emit


@_instruction
def load(_: Any, words: Any, offset: Any) -> Any:
    """The lanes that start at `words.flat[offset]`."""

    def emit(context: Any, builder: Any, *call: Any) -> Any:
        return builder.load(builder.bitcast(_address(context, builder, *call), _VECTOR.as_pointer()), align=2)

    return _lanes(words, _OFFSET), emit


@_instruction
def store(_: Any, words: Any, offset: Any, lanes: Any) -> Any:
    """Write the lanes to the words that start at `words.flat[offset]`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        target = builder.bitcast(_address(context, builder, signature, arguments), _VECTOR.as_pointer())
        builder.store(arguments[2], target, align=2)

    return types.void(words, _OFFSET, _lanes), emit


@_instruction
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Start to fetch `array.flat[offset]` into the cache."""

    def emit(context: Any, builder: Any, *call: Any) -> None:
        address = builder.bitcast(_address(context, builder, *call), ir.IntType(8).as_pointer())
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, _INT(0), _INT(3), _INT(1))  # read, keep, data

    return types.void(array, _OFFSET), emit


@_instruction
def spread(_: Any, word: Any) -> Any:
    """The same 64 bits in every word."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(_VECTOR(None), arguments[0], _INT(0))
        return builder.shuffle_vector(first, first, ir.VectorType(_INT, LANE_WORDS)(None))

    return _lanes(types.uint64), emit


@_instruction
def all_set(_: Any, lanes: Any) -> Any:
    """Whether every lane's bit is set."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        whole = ir.IntType(LANES)
        return builder.icmp_unsigned("==", builder.bitcast(arguments[0], whole), whole(-1))

    return types.boolean(_lanes), emit


@_instruction
def add_bits(_: Any, a: Any, b: Any, c: Any) -> Any:
    """A full adder in every lane: the sum of three bits as (carry, unit)."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        a, b, c = arguments
        if AVX512:
            # Two instructions, given as truth tables; LLVM's own choice is three or four. The carry is
            # taken from the unit, so that each instruction overwrites a register that is no longer needed.
            ternary = "llvm.x86.avx512.pternlog.q.512"
            unit = _call(builder, ternary, _VECTOR, a, b, c, _INT(0x96))  # a ^ b ^ c
            carry = _call(builder, ternary, _VECTOR, b, c, unit, _INT(0xD4))  # b if b == c, else not unit
        else:
            odd = builder.xor(b, c)
            unit = builder.xor(a, odd)
            carry = builder.or_(builder.and_(b, c), builder.and_(a, odd))
        return builder.insert_value(builder.insert_value(ir.ArrayType(_VECTOR, 2)(None), carry, 0), unit, 1)

    return types.UniTuple(_lanes, 2)(_lanes, _lanes, _lanes), emit


@_instruction
def popcount_each(_: Any, lanes: Any) -> Any:
    """The popcount of each word. Here, in `add_up` and in `at_most`, the vector is `LANE_WORDS` numbers of 64 bits."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _call(builder, f"llvm.ctpop.v{LANE_WORDS}i64", _VECTOR, arguments[0])

    return _lanes(_lanes), emit


@_instruction
def add_up(_: Any, numbers: Any) -> Any:
    """The sum of the vector's numbers."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _call(builder, f"llvm.vector.reduce.add.v{LANE_WORDS}i64", _WORD, arguments[0])

    return types.int64(_lanes), emit


@_instruction
def at_most(_: Any, numbers: Any, limits: Any) -> Any:
    """A mask with bit i set if number i is no greater than limit i."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.zext(builder.bitcast(builder.icmp_signed("<=", *arguments), ir.IntType(LANE_WORDS)), _WORD)

    return types.int64(_lanes, _lanes), emit


@_instruction
def read_counters(_: Any, digits: Any, chunk: Any, counters: Any) -> Any:
    """Write one `CHUNK` of bit-sliced counters, stored as `digits[place, word]`, into the int32 array `counters`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        digits, counters = (_data(context, builder, signature, arguments, place) for place in (0, 2))
        chunks, numbers = builder.bitcast(digits, ir.IntType(CHUNK).as_pointer()), ir.VectorType(_INT, CHUNK)
        total = numbers(None)
        for place in range(DIGITS):
            bits = builder.load(builder.gep(chunks, [builder.add(arguments[1], _WORD(place * LANES // CHUNK))]))
            is_set = builder.bitcast(bits, ir.VectorType(_BIT, CHUNK))
            total = builder.select(is_set, builder.or_(total, numbers([1 << place] * CHUNK)), total)
        builder.store(total, builder.bitcast(counters, numbers.as_pointer()), align=4)

    return types.void(digits, types.int64, counters), emit


@_instruction
def within_limit(_: Any, sizes: Any, offset: Any, slope: Any, counters: Any, limit: Any) -> Any:
    """A mask of the `CHUNK` lanes in which `sizes.flat[offset + lane] * slope + counters[lane] * UNIT <= limit`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        numbers = ir.VectorType(_INT, CHUNK)

        def everywhere(number: Any) -> Any:
            first = builder.insert_element(numbers(None), builder.trunc(number, _INT), _INT(0))
            return builder.shuffle_vector(first, first, numbers(None))

        counters_at = _data(context, builder, signature, arguments, 3)
        sizes, counters = (
            builder.load(builder.bitcast(address, numbers.as_pointer()), align=4)
            for address in (_address(context, builder, signature, arguments), counters_at)
        )
        sums = builder.add(builder.mul(sizes, everywhere(arguments[2])), builder.mul(counters, numbers([UNIT] * CHUNK)))
        is_within = builder.icmp_signed("<=", sums, everywhere(arguments[4]))
        return builder.zext(builder.bitcast(is_within, ir.IntType(CHUNK)), _WORD)

    return types.int64(sizes, _OFFSET, types.int64, counters, types.int64), emit


def _define_operator(function: Callable[..., Any], instruction: str) -> None:
    @_instruction
    def apply(_: Any, a: Any, b: Any) -> Any:
        return _lanes(a, b), lambda context, builder, signature, arguments: getattr(builder, instruction)(*arguments)

    overload(function)(lambda a, b: (lambda a, b: apply(a, b)) if a == b == _lanes else None)


_define_operator(operator.and_, "and_")
_define_operator(operator.or_, "or_")
_define_operator(operator.xor, "xor")
_define_operator(operator.add, "add")
_define_operator(operator.mul, "mul")
_define_operator(operator.lshift, "shl")
_define_operator(operator.rshift, "lshr")
