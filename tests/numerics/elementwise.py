"""Kernels that apply ops to arrays, element by element."""

import ml_dtypes
import numpy as np

FLOATS = {
    "f64": np.float64,
    "f32": np.float32,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f8E5M2": ml_dtypes.float8_e5m2,
    "f8E4M3FN": ml_dtypes.float8_e4m3fn,
    "f8E5M2FNUZ": ml_dtypes.float8_e5m2fnuz,
    "f8E4M3FNUZ": ml_dtypes.float8_e4m3fnuz,
}
DTYPES = FLOATS | {"i1": np.bool_, "i8": np.int8, "i16": np.int16, "i32": np.int32, "i64": np.int64}
NAMES = {np.dtype(dtype): name for name, dtype in DTYPES.items()}
BLOCK = 512


def of(element):
    return f"tensor<{BLOCK}x{element}>"


def extern(symbol, operands, result):
    """An op and its result's type. `operands` are types, and the operands are %x0, %x1..."""
    names = ", ".join(f"%x{at}" for at in range(len(operands)))
    attrs = f'{{libname = "", libpath = "", pure = true, symbol = "{symbol}"}}'
    return f"tt.extern_elementwise {names} {attrs} : ({', '.join(map(of, operands))}) -> {of(result)}", result


def uniform(name, element, operands=1):
    return f"{name} {', '.join(f'%x{at}' for at in range(operands))} : {of(element)}", element


def kernel_text(inputs, ops):
    """Op number n defines %y<n>, which is stored."""
    arrays = {f"x{at}": type_ for at, type_ in enumerate(inputs)}
    arrays |= {f"y{at}": type_ for at, (_, type_) in enumerate(ops)}
    parameters = [
        f"%{name}_array: !tt.ptr<{type_}> {{tt.divisibility = 16 : i32}}" for name, type_ in arrays.items()
    ]
    lines = [
        f"tt.func public @apply({', '.join(parameters)}) {{",
        "%program = tt.get_program_id x : i32",
        f"%block = arith.constant {BLOCK} : i32",
        "%first = arith.muli %program, %block : i32",
        f"%start = tt.splat %first : i32 -> {of('i32')}",
        f"%range = tt.make_range {{start = 0 : i32, end = {BLOCK} : i32}} : {of('i32')}",
        f"%index = arith.addi %start, %range : {of('i32')}",
    ]
    for name, type_ in arrays.items():
        pointers = of(f"!tt.ptr<{type_}>")
        lines.append(f"%{name}_base = tt.splat %{name}_array : !tt.ptr<{type_}> -> {pointers}")
        lines.append(f"%{name}_at = tt.addptr %{name}_base, %index : {pointers}, {of('i32')}")
        if name[0] == "x":
            lines.append(f"%{name} = tt.load %{name}_at : {pointers}")
        else:
            lines += [f"%{name} = {ops[int(name[1:])][0]}", f"tt.store %{name}_at, %{name} : {pointers}"]
    return "\n".join([*lines, "tt.return", "}"])


def apply(machine, ops, *inputs, **options):
    """One array for each op."""
    count = len(inputs[0])
    blocks = -(-count // BLOCK)
    outputs = [np.zeros(blocks * BLOCK, DTYPES[type_]) for _, type_ in ops]
    text = kernel_text([NAMES[array.dtype] for array in inputs], ops)
    machine.run(text, (blocks,), *(np.resize(array, blocks * BLOCK) for array in inputs), *outputs, **options)
    return [output[:count] for output in outputs]


def every(element):
    """All the patterns of bits of a type of 8 or 16 bits."""
    dtype = np.dtype(DTYPES[element])
    return np.arange(1 << 8 * dtype.itemsize, dtype=f"u{dtype.itemsize}").view(dtype)


def any_bits(rng, element, count):
    return np.frombuffer(rng.bytes(count * np.dtype(DTYPES[element]).itemsize), DTYPES[element])


def edge_cases(element):
    info = ml_dtypes.finfo(FLOATS[element])
    sizes = [
        0,
        info.smallest_subnormal,
        info.smallest_normal,
        0.5,
        1,
        1.5,
        2,
        2.5,
        3,
        info.max,
        np.inf,
        np.nan,
    ]
    sizes = np.array(sizes, np.float64)
    return np.concatenate([sizes, -sizes]).astype(FLOATS[element])


def combinations(*arrays):
    return [each.ravel() for each in np.meshgrid(*arrays)]


def assert_same(actual, expected, *inputs, what=""):
    """Equal with the same sign, or both NaN."""
    if actual.dtype.type in FLOATS.values():
        actual, expected = actual.astype(np.float64), np.asarray(expected).astype(np.float64)
        same = (actual.view(np.int64) == expected.view(np.int64)) | np.isnan(actual) & np.isnan(expected)
    else:
        same = actual == expected
    wrong = [
        f"{[each[at] for each in inputs]} gives {actual[at]!r}, not {expected[at]!r}"
        for at in np.flatnonzero(~same)[:4]
    ]
    assert not wrong, f"{what}: {np.sum(~same)} wrong, such as " + "; ".join(wrong)
