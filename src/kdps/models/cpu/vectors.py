"""The kernels' inner loops, in vector instructions. A compiler wouldn't keep so many sums in registers by itself.

Arrays are float32, or uint16 with the bits of bfloat16, and are read as if flat. Sums are always float32. A tuple of
*starts* says where some stretches of an array begin, and its length sets how many registers a loop uses.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from llvmlite import ir
from numba import config, extending, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features

FEATURES = (config.CPU_FEATURES or get_host_cpu_features()).split(",")
HAS_PAIRS = "+avx512bf16" in FEATURES  # An instruction that multiplies two pairs of bfloat16 in each lane.
LANES = 16 if "+avx512f" in FEATURES else 8
CACHE_LINE = 64  # Bytes.
PACE_BITS = 8  # A pace is a fixed-point number, with this many bits after the point.

_WORD = ir.IntType(32)
_WORDS = ir.VectorType(_WORD, LANES)
_HALVES = ir.VectorType(ir.IntType(16), LANES)
_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_LINES_A_STEP = 3  # The most that `dot_products` prefetches.

Generated: TypeAlias = tuple[Any, Callable[..., Any]]
"""A function's signature, and what writes its instructions."""
intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = extending.intrinsic


class _Array:
    """Writes the instructions that read and write one array."""

    def __init__(self, context: Any, builder: Any, kind: Any, array: Any) -> None:
        self.is_narrow = kind.dtype == types.uint16
        self._builder = builder
        self._data = context.make_array(kind)(context, builder, array).data

    def address(self, *offsets: Any) -> Any:
        address = self._data
        for offset in offsets:
            address = self._builder.gep(address, [_index(offset) if isinstance(offset, int) else offset])
        return address

    def words_to_next_line(self) -> Any:
        """How many words of 4 bytes lie in the cache line where it begins."""
        words = self._builder.lshr(self._builder.ptrtoint(self._data, _WORD), _WORD(2))
        return self._builder.sub(
            _WORD(CACHE_LINE // 4), self._builder.and_(words, _WORD(CACHE_LINE // 4 - 1))
        )

    def load(self, kind: Any, *offsets: Any) -> Any:
        pointer = self._builder.bitcast(self.address(*offsets), kind.as_pointer())
        return self._builder.load(pointer, align=2, typ=kind)

    def floats(self, *offsets: Any) -> Any:
        if not self.is_narrow:
            return self.load(_FLOATS, *offsets)
        words = self._builder.zext(self.load(_HALVES, *offsets), _WORDS)
        return self._builder.bitcast(self._builder.shl(words, _WORDS([16] * LANES)), _FLOATS)

    def store(self, vector: Any, *offsets: Any) -> None:
        pointer = self._builder.bitcast(self.address(*offsets), _FLOATS.as_pointer())
        self._builder.store(vector, pointer, align=4)

    def prefetch(self, offset: Any, lines: int) -> None:
        """Start to read memory into the second-level cache. An address outside of the array does no harm."""
        first = self._builder.bitcast(self.address(offset), cgutils.voidptr_t)
        for line in range(lines):
            address = self._builder.gep(first, [_index(line * CACHE_LINE)])
            _call(self._builder, "llvm.prefetch.p0", ir.VoidType(), address, _WORD(0), _WORD(2), _WORD(1))


@intrinsic
def starts(_typing: Any, first: Any, end: Any, stride: Any, count: Any) -> Generated | None:
    """The starts of a constant `count` of rows, from the `first` on. Past the `end`, the last row is repeated."""
    if not isinstance(count, types.IntegerLiteral):
        return None
    kind = types.UniTuple(types.intp, count.literal_value)

    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        first, end, stride, _ = values
        last = builder.sub(end, _index(1))
        rows = [builder.add(first, _index(at)) for at in range(kind.count)]
        rows = [builder.select(builder.icmp_signed("<", row, end), row, last) for row in rows]
        return context.make_tuple(builder, kind, [builder.mul(row, stride) for row in rows])

    return kind(types.intp, types.intp, types.intp, count), generate


@intrinsic
def prefetch(_typing: Any, array: Any, offset: Any) -> Generated:
    """Start to read the cache line of one entry."""

    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> None:
        _Array(context, builder, array, values[0]).prefetch(values[1], 1)

    return types.void(array, types.intp), generate


@intrinsic
def as_entry(_typing: Any, number: Any, array: Any) -> Generated:
    """A float32 as the array holds it. For bfloat16, that is the nearest one, or the even one in a tie."""

    def generate(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        if array.dtype != types.uint16:
            return values[0]
        bits = builder.bitcast(values[0], _WORD)
        is_odd = builder.and_(builder.lshr(bits, _WORD(16)), _WORD(1))
        rounded = builder.add(builder.add(bits, _WORD(0x7FFF)), is_odd)
        return builder.trunc(builder.lshr(rounded, _WORD(16)), ir.IntType(16))

    return array.dtype(types.float32, array), generate


@intrinsic
def dot_products(_typing: Any, out: Any, left: Any, right: Any, span: Any, ahead: Any) -> Generated:
    """Write to `out`, row by row, the dot product of each stretch on the left with each on the right.

    `left` and `right` are each an array with its starts, and the `span` says from where to where their stretches are
    read. `out` needs room for whole vectors. Unless `ahead` is None, it has an offset and a pace, from and at which the
    right array is prefetched meanwhile.
    """

    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> None:
        rows, row_starts = _with_starts(context, builder, left, values[1])
        columns, column_starts = _with_starts(context, builder, right, values[2])
        begin, end = cgutils.unpack_tuple(builder, values[3])
        in_pairs = rows.is_narrow and columns.is_narrow
        sums = _zeros(builder, len(row_starts), len(column_starts))

        def add_step(read: Callable[[_Array, Any], Any]) -> None:
            # The shorter side stays in registers, while the other goes by.
            if len(row_starts) <= len(column_starts):
                held = [read(rows, start) for start in row_starts]
                for column, start in zip(zip(*sums, strict=True), column_starts, strict=True):
                    _add_products(builder, column, held, read(columns, start))
            else:
                held = [read(columns, start) for start in column_starts]
                for row, start in zip(sums, row_starts, strict=True):
                    _add_products(builder, row, held, read(rows, start))

        step = _index(2 * LANES if in_pairs else LANES)
        first = begin
        if in_pairs:
            # A vector across two cache lines takes two loads. So one step takes both ends, and leaves whole lines.
            words = rows.words_to_next_line()
            is_head = builder.icmp_signed("<", _WORDS(list(range(LANES))), _in_every_lane(builder, words))
            last = builder.sub(end, step)
            add_step(
                lambda array, start: builder.select(
                    is_head, array.load(_WORDS, start, begin), array.load(_WORDS, start, last)
                )
            )
            lead = builder.shl(builder.zext(words, cgutils.intp_t), _index(1))
            first = builder.add(begin, lead)
            end = builder.add(last, lead)
        with cgutils.for_range_slice(builder, first, end, step) as (at, _):
            if ahead != types.none:
                offset, pace = cgutils.unpack_tuple(builder, values[4])
                advance = builder.ashr(builder.mul(builder.sub(at, begin), pace), _index(PACE_BITS))
                columns.prefetch(builder.add(offset, advance), _LINES_A_STEP * LANES // 16)
            add_step(
                lambda array, start: array.load(_WORDS, start, at) if in_pairs else array.floats(start, at)
            )
        totals = _totals(builder, [builder.load(each) for row in sums for each in row])
        for at, vector in enumerate(totals):
            _Array(context, builder, out, values[0]).store(vector, at * LANES)

    return types.void(out, left, right, span, ahead), generate


@intrinsic
def weighted_sums(_typing: Any, out: Any, weights: Any, table: Any, places: Any) -> Generated:
    """For each stretch of the `weights`, sum some vectors of a table, and write them from its start in `out` on.

    All three are an array with its starts. The vectors of the nth weight lie at the nth of the `places`, plus each of
    the table's starts.
    """

    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> None:
        results, result_starts = _with_starts(context, builder, out, values[0])
        factors, factor_starts = _with_starts(context, builder, weights, values[1])
        vectors, vector_starts = _with_starts(context, builder, table, values[2])
        offsets = _Array(context, builder, places, values[3])
        count = context.make_array(places)(context, builder, values[3]).nitems
        sums = _zeros(builder, len(factor_starts), len(vector_starts))
        with cgutils.for_range(builder, count) as loop:
            place = builder.load(offsets.address(loop.index))
            held = [vectors.floats(start, place) for start in vector_starts]
            for row, start in zip(sums, factor_starts, strict=True):
                factor = builder.load(factors.address(start, loop.index))
                _add_products(builder, row, held, _in_every_lane(builder, factor))
        for row, start in zip(sums, result_starts, strict=True):
            for at, total in enumerate(row):
                results.store(builder.load(total), start, at * LANES)

    return types.void(out, weights, table, places), generate


def _index(value: int) -> Any:
    return cgutils.intp_t(value)


def _with_starts(context: Any, builder: Any, kind: Any, pair: Any) -> tuple[_Array, list[Any]]:
    array, own_starts = cgutils.unpack_tuple(builder, pair)
    return _Array(context, builder, kind[0], array), cgutils.unpack_tuple(builder, own_starts)


def _zeros(builder: Any, height: int, width: int) -> list[list[Any]]:
    return [[cgutils.alloca_once_value(builder, _FLOATS(None)) for _ in range(width)] for _ in range(height)]


def _in_every_lane(builder: Any, number: Any) -> Any:
    first = builder.insert_element(ir.VectorType(number.type, LANES)(None), number, _WORD(0))
    return builder.shuffle_vector(first, first, _WORDS(None))


def _call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


def _add_products(builder: Any, sums: Sequence[Any], vectors: Sequence[Any], factor: Any) -> None:
    """Add each vector times the factor to its sum. Vectors of words hold pairs of bfloat16."""
    for total, vector in zip(sums, vectors, strict=True):
        before = builder.load(total)
        if factor.type == _WORDS:
            after = _call(builder, "llvm.x86.avx512bf16.dpbf16ps.512", _FLOATS, before, vector, factor)
        else:
            after = _call(builder, f"llvm.fmuladd.v{LANES}f32", _FLOATS, vector, factor, before)
        builder.store(after, total)


def _totals(builder: Any, vectors: Sequence[Any]) -> Sequence[Any]:
    """Vectors whose lanes are the totals of the given ones, in order. Each step halves the lanes of a total."""
    width = LANES
    while width := width // 2:
        firsts = [lane for lane in range(2 * LANES) if not lane & width]
        halves = _WORDS(firsts), _WORDS([lane + width for lane in firsts])
        pairs = zip(vectors[::2], [*vectors[1::2], vectors[-1]], strict=False)
        vectors = [builder.fadd(*(builder.shuffle_vector(*pair, half) for half in halves)) for pair in pairs]
    return vectors
