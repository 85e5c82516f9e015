"""The machine operations that Numba has no spelling for. None of them knows what a rating is.

Left alone, LLVM unrolls a loop over 32 factors before it tries to vectorise it, and the loop stays
scalar at twice the cost. `dot` and `each` ask for vectors outright. Widths are compile-time values.

Each intrinsic is called with the types of its arguments. It returns its signature, and an `emit`
that writes its LLVM code. Numba and llvmlite publish no types for any of this.
"""

from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

LINE = 64  # The bytes in a cache line, and in the widest vector register.

_I32 = ir.IntType(32)


@intrinsic
def pointer(_: Any, array: Any, offset: Any) -> Any:
    """The address of an item of a row or of a contiguous array. Indexing it makes no test."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = values[0]
        if isinstance(array, types.Array):
            data = context.make_array(array)(context, builder, data).data
        return builder.gep(data, [values[1]], inbounds=True)

    return types.CPointer(array.dtype)(array, types.intp), emit


@intrinsic
def prefetch(_: Any, address: Any) -> Any:
    """Start loading the cache line at that address, to write to it: so no other core keeps it."""
    return types.void(address), partial(_prefetch, to_write=True)


@intrinsic
def prefetch_shared(_: Any, address: Any) -> Any:
    """Start loading the cache line at that address, only to read it."""
    return types.void(address), partial(_prefetch, to_write=False)


@intrinsic
def compute_now(_: Any, number: Any) -> Any:
    """Compute the number here. LLVM would put that off until it is used."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        # An empty piece of assembly that claims to need the number, and so cannot be dropped.
        takes_it = ir.FunctionType(ir.VoidType(), [values[0].type])
        builder.asm(takes_it, "", "X", values, side_effect=True)

    return types.void(number), emit


@intrinsic(prefer_literal=True)
def copy(_: Any, row: Any, width: Any) -> Any:
    """A copy of a row on the stack, which the compiler knows that nothing else overlaps."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        item = context.get_data_type(row.dtype)
        room = cgutils.alloca_once(builder, ir.ArrayType(item, width.literal_value))
        room.align = LINE
        target = builder.bitcast(room, item.as_pointer())
        _move(builder, target, values[0], item, _runs(width.literal_value, row.dtype.bitwidth))
        return target

    return row(row, width), emit


@intrinsic(prefer_literal=True)
def store(_: Any, y: Any, x: Any, width: Any) -> Any:
    """y = x."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        item = context.get_data_type(y.dtype)
        _move(builder, values[0], values[1], item, _runs(width.literal_value, y.dtype.bitwidth))

    return types.void(y, x, width), emit


@intrinsic(prefer_literal=True)
def dot(_: Any, p: Any, q: Any, width: Any) -> Any:
    """p·q, summed in an order that depends on the width alone."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        item = context.get_data_type(p.dtype)
        # Each sum waits for the one before it, so two lines at a time halve the wait.
        sums = None
        for start, stop, lanes in _runs(width.literal_value, p.dtype.bitwidth, 2 * LINE):
            for f in range(start, stop, lanes):
                places = (_vector_at(builder, row, f, item, lanes) for row in values[:2])
                a, b = (builder.load(place, align=1) for place in places)
                if sums is None:
                    sums = builder.fmul(a, b, flags=["contract"])
                else:
                    sums = _multiply_add(builder, a, b, _folded(builder, sums, lanes))
        if sums is None:
            return item(0)
        return builder.extract_element(_folded(builder, sums, 1), _I32(0))

    return p.dtype(p, q, width), emit


@intrinsic(prefer_literal=True)
def add_scaled(_: Any, y: Any, scale: Any, x: Any, width: Any) -> Any:
    """y += scale·x."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        item = context.get_data_type(y.dtype)
        for start, stop, lanes in _runs(width.literal_value, y.dtype.bitwidth):
            scales = _repeated(builder, values[1], lanes)
            for f in range(start, stop, lanes):
                target = _vector_at(builder, values[0], f, item, lanes)
                term = builder.load(_vector_at(builder, values[2], f, item, lanes), align=1)
                total = _multiply_add(builder, scales, term, builder.load(target, align=1))
                builder.store(total, target, align=1)

    return types.void(y, y.dtype, x, width), emit


@intrinsic
def add_tile(_: Any, C: Any, sign: Any, A: Any, B: Any, count: Any, steps: Any) -> Any:
    """C += sign·AB, for a square C one cache line wide, which stays in registers meanwhile.

    A has `count` columns, and B as many rows of one line. `steps` says how many numbers lie between
    the rows of C, the rows of A, the columns of A and the rows of B.
    """
    lanes = 8 * LINE // C.dtype.bitwidth

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        item = context.get_data_type(C.dtype)
        _, _, features = context.codegen().magic_tuple()
        height = 8 if "+avx512f" in features else 4  # So many lines fill half of the registers.
        for top in range(0, lanes, height):
            emit_rows(builder, item, values, range(top, top + height))

    def emit_rows(builder: Any, item: Any, values: Any, rows: range) -> None:
        c, sign, a, b, count = values[:5]
        down_c, down_a, along_a, down_b = cgutils.unpack_tuple(builder, values[5])

        def moved(start: Any, step: Any, times: Any) -> Any:
            return builder.gep(start, [builder.mul(step, times)])

        zeros = ir.Constant(ir.VectorType(item, lanes), None)
        sums = {n: cgutils.alloca_once_value(builder, zeros) for n in rows}
        with cgutils.for_range(builder, count) as loop:
            column = moved(a, along_a, loop.index)
            line_at = _vector_at(builder, moved(b, down_b, loop.index), 0, item, lanes)
            line = builder.load(line_at, align=1)
            for n, total in sums.items():
                entry = builder.load(moved(column, down_a, cgutils.intp_t(n)))
                entries = _repeated(builder, entry, lanes)
                builder.store(_multiply_add(builder, entries, line, builder.load(total)), total)
        signs = _repeated(builder, sign, lanes)
        for n, total in sums.items():
            target = _vector_at(builder, moved(c, down_c, cgutils.intp_t(n)), 0, item, lanes)
            old = builder.load(target, align=1)
            builder.store(_multiply_add(builder, signs, builder.load(total), old), target, align=1)

    return types.void(C, C.dtype, A, B, types.intp, types.UniTuple(types.intp, 4)), emit


@intrinsic(prefer_literal=True)
def each(typing: Any, body: Any, width: Any, arguments: Any) -> Any:
    """`for f in range(width): body(f, *arguments)` in vectors. The first argument is a row.

    No f may read or write what another f writes. LLVM is told so, and then tests for no overlap.
    """
    call = body.get_call_type(typing, (types.intp, *arguments), {})

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        function, rest = context.get_function(body, call), cgutils.unpack_tuple(builder, values[2])
        for start, stop, lanes in _runs(width.literal_value, arguments[0].dtype.bitwidth):
            before, loop = builder.block, builder.append_basic_block("each")
            builder.branch(loop)
            builder.position_at_end(loop)
            f = builder.phi(cgutils.intp_t)
            function(builder, [f, *rest])
            accesses = _AccessGroup(builder.module)
            for instruction in loop.instructions:
                if isinstance(instruction, ir.CallInstr):
                    instruction.set_metadata("llvm.access.group", accesses)
            following, after = builder.add(f, f.type(1)), builder.append_basic_block("after")
            f.add_incoming(f.type(start), before)
            f.add_incoming(following, builder.block)
            back = builder.cbranch(builder.icmp_signed("<", following, f.type(stop)), loop, after)
            vectors = (stop - start) // lanes
            back.set_metadata("llvm.loop", _hints(builder.module, vectors, accesses))
            builder.position_at_end(after)

    return types.void(body, width, arguments), emit


@intrinsic
def call(typing: Any, function: Any, arguments: Any) -> Any:
    """`function(*arguments)`. Numba's own star would leave a keyword-only parameter undefined."""
    inner = function.get_call_type(typing, tuple(arguments), {})

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return context.get_function(function, inner)(
            builder, cgutils.unpack_tuple(builder, values[1])
        )

    return inner.return_type(function, arguments), emit


@intrinsic(prefer_literal=True)
def load_strided(_: Any, row: Any, first: Any, stride: Any, count: Any) -> Any:
    """The tuple (row[first], row[first + stride], …) of `count` items."""
    result = types.Tuple([row.dtype] * count.literal_value)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        steps = (builder.mul(values[2], cgutils.intp_t(n)) for n in range(count.literal_value))
        items = [builder.load(builder.gep(values[0], [builder.add(values[1], s)])) for s in steps]
        return context.make_tuple(builder, result, items)

    return result(row, types.intp, types.intp, count), emit


@intrinsic(prefer_literal=True)
def store_strided(_: Any, row: Any, first: Any, stride: Any, items: Any) -> Any:
    """The reverse of `load_strided`, for a tuple of numbers or for one number."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        several = isinstance(items, types.BaseTuple)
        numbers = cgutils.unpack_tuple(builder, values[3]) if several else [values[3]]
        for n, (value, kind) in enumerate(zip(numbers, items if several else [items], strict=True)):
            at = builder.add(values[1], builder.mul(values[2], cgutils.intp_t(n)))
            rounded = context.cast(builder, value, kind, row.dtype)
            builder.store(rounded, builder.gep(values[0], [at]))

    return types.void(row, types.intp, types.intp, items), emit


def _prefetch(context: Any, builder: Any, signature: Any, values: Any, to_write: bool) -> None:
    address = builder.bitcast(values[0], cgutils.voidptr_t)
    arguments = [address, _I32(int(to_write)), _I32(3), _I32(1)]
    _call(builder, "llvm.prefetch.p0", ir.VoidType(), arguments)


def _runs(width: int, bits: int, most_bytes: int = LINE) -> list[tuple[int, int, int]]:
    """(start, stop, lanes): as many full vectors as fit, then ever shorter ones for the rest."""
    runs, start, lanes = [], 0, 8 * most_bytes // bits
    while start < width:
        if length := (width - start) // lanes * lanes:
            runs.append((start, start + length, lanes))
        start, lanes = start + length, lanes // 2
    return runs


def _move(
    builder: Any, target: Any, source: Any, item: Any, runs: list[tuple[int, int, int]]
) -> None:
    for start, stop, lanes in runs:
        for f in range(start, stop, lanes):
            vector = builder.load(_vector_at(builder, source, f, item, lanes), align=1)
            builder.store(vector, _vector_at(builder, target, f, item, lanes), align=1)


def _vector_at(builder: Any, row: Any, f: int, item: Any, lanes: int) -> Any:
    address = builder.gep(row, [cgutils.intp_t(f)])
    return builder.bitcast(address, ir.VectorType(item, lanes).as_pointer())


def _repeated(builder: Any, number: Any, lanes: int) -> Any:
    """A vector with that number in every lane."""
    vector = ir.Constant(ir.VectorType(number.type, lanes), None)
    firsts = ir.Constant(ir.VectorType(_I32, lanes), None)
    return builder.shuffle_vector(builder.insert_element(vector, number, _I32(0)), vector, firsts)


def _folded(builder: Any, vector: Any, lanes: int) -> Any:
    """The vector with its halves added together, until it has only so many lanes."""
    while (half := vector.type.count // 2) >= lanes:
        picks = ir.VectorType(_I32, half)
        low = builder.shuffle_vector(vector, vector, picks(list(range(half))))
        high = builder.shuffle_vector(vector, vector, picks(list(range(half, 2 * half))))
        vector = builder.fadd(low, high)
    return vector


def _multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return builder.fadd(builder.fmul(a, b, flags=["contract"]), c, flags=["contract"])


class _AccessGroup(ir.MDValue):
    """LLVM's label for some loads and stores: an empty node that equals no other."""

    __eq__, __hash__ = object.__eq__, object.__hash__

    def __init__(self, module: Any) -> None:
        super().__init__(module, [], name=str(len(module.metadata)))

    def descr(self, text: list[str]) -> None:
        text.append("distinct !{}\n")


def _hints(module: Any, vectors: int, accesses: _AccessGroup) -> Any:
    """They name no vector width: with one, LLVM prints a remark whenever it cannot comply."""
    hints = [
        ["llvm.loop.unroll.disable"],
        ["llvm.loop.parallel_accesses", accesses],
        ["llvm.loop.interleave.count", _I32(max(n for n in (1, 2, 4) if vectors % n == 0))],
    ]
    nodes = [module.add_metadata(hint) for hint in hints]
    loop = ir.MDValue(module, [], name=str(len(module.metadata)))
    loop.operands = (loop, *nodes)  # A loop's node names itself first.
    return loop


def _call(builder: Any, name: str, result: Any, arguments: list[Any]) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, signature, name)
    return builder.call(function, arguments)
