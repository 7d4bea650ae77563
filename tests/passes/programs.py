"""Programs for the passes, most of them seeded and random, as text that Triton 3.5 reads too."""

import random
from typing import NamedTuple

from support.kernels import ir_texts
from tests import needs, oracle

AUTO = "#gluon.auto_encoding"
TOKEN = "!ttg.async.token"
_KINDS = (
    *("add", "add", "constant", "if", "for", "while", "reduce"),
    *("expand", "trans", "reshape", "join", "split", "scan"),
)


def blocked(per_thread, lanes, warps, order):
    fields = f"sizePerThread = {per_thread}, threadsPerWarp = {lanes}, warpsPerCTA = {warps}, order = {order}"
    return f"#ttg.blocked<{{{fields}}}>"


def module(arguments, lines, target="cuda:90", lanes=32):
    body = "\n".join(lines)
    attributes = (
        f'"ttg.num-ctas" = 1 : i32, "ttg.num-warps" = 4 : i32, ttg.target = "{target}", '
        f'"ttg.threads-per-warp" = {lanes} : i32'
    )
    function = f"tt.func public @f({arguments}) {{\n{body}\ntt.return\n}}"
    return f"module attributes {{{attributes}}} {{\n{function}\n}}\n"


class Statement(NamedTuple):
    text: str
    defines: tuple[str, ...]
    uses: tuple[str, ...]


def shuffled(statements, rng):
    """The statements in a random order in which each still follows what it uses."""
    left, defined, done = list(statements), set(), []
    while left:
        chosen = rng.choice([each for each in left if defined.issuperset(each.uses)])
        left.remove(chosen)
        defined.update(chosen.defines)
        done.append(chosen)
    return done


def random_blocked(rank, rng):
    def spread(bits):
        dims = [rng.randrange(rank) for _ in range(bits)]
        return [1 << dims.count(dim) for dim in range(rank)]

    return blocked(spread(rng.randrange(3)), spread(5), spread(2), rng.sample(range(rank), rank))


def tensor_statements(seed, size=8, encoding=AUTO):
    """Connected ops on i32 tensors, and the shape of each value. They use the arguments `%c` and `%n`."""
    rng = random.Random(seed)
    shapes, statements = {}, []

    def t(shape):
        return f"tensor<{'x'.join(map(str, shape))}xi32{encoding and ', ' + encoding}>"

    def emit(text, uses, *results):
        names = tuple(f"%v{len(shapes) + offset}" for offset in range(len(results)))
        shapes.update(zip(names, results, strict=True))
        statements.append(Statement(f"{', '.join(names)} = {text}", names, uses))

    first = rng.choice([(512,), (16, 32), (32, 8), (4, 8, 16)])
    emit(f"tt.splat %n : i32 -> {t(first)}", (), first)
    while len(statements) < size:
        a = rng.choice(list(shapes))
        shape = shapes[a]
        b = rng.choice([name for name in shapes if shapes[name] == shape])
        rank, axis, ta, n = len(shape), rng.randrange(len(shape)), t(shape), len(shapes)
        kind = rng.choice(_KINDS)
        if kind == "add":
            emit(f"arith.addi {a}, {b} : {ta}", (a, b), shape)
        elif kind == "constant":
            emit(f"arith.constant dense<{n}> : {ta}", (), shape)
            emit(f"arith.muli {a}, %v{n} : {ta}", (a, f"%v{n}"), shape)
        elif kind == "if":
            branches = f"{{\nscf.yield {a} : {ta}\n}} else {{\nscf.yield {b} : {ta}\n}}"
            emit(f"scf.if %c -> {ta} {branches}", (a, b), shape)
        elif kind == "for":
            body = f"%s{n} = arith.addi %x{n}, {b} : {ta}\nscf.yield %s{n} : {ta}"
            head = f"scf.for %i{n} = %n to %n step %n iter_args(%x{n} = {a}) -> ({ta}) : i32"
            emit(f"{head} {{\n{body}\n}}", (a, b), shape)
        elif kind == "while":
            after = f"^bb0(%y{n}: {ta}):\n%s{n} = arith.addi %y{n}, {b} : {ta}\nscf.yield %s{n} : {ta}"
            before = f"scf.condition(%c) %x{n} : {ta}"
            emit(
                f"scf.while (%x{n} = {a}) : ({ta}) -> {ta} {{\n{before}\n}} do {{\n{after}\n}}", (a, b), shape
            )
        elif kind in ("reduce", "scan") and rank > 1:
            new = shape if kind == "scan" else shape[:axis] + shape[axis + 1 :]
            body = f"^bb0(%x{n}: i32, %y{n}: i32):\n%s{n} = arith.addi %x{n}, %y{n} : i32"
            attrs = f"axis = {axis} : i32" + (", reverse = false" if kind == "scan" else "")
            region = f"({{\n{body}\ntt.{kind}.return %s{n} : i32\n}})"
            emit(f'"tt.{kind}"({a}) <{{{attrs}}}> {region} : ({ta}) -> {t(new)}', (a,), new)
        elif kind == "expand" and rank < 3:
            thin, wide = ((*shape[:axis], size, *shape[axis:]) for size in (1, 4))
            emit(f"tt.expand_dims {a} {{axis = {axis} : i32}} : {ta} -> {t(thin)}", (a,), thin)
            emit(f"tt.broadcast %v{n} : {t(thin)} -> {t(wide)}", (f"%v{n}",), wide)
        elif kind == "trans" and rank > 1:
            order = rng.sample(range(rank), rank)
            new = tuple(shape[dim] for dim in order)
            emit(f"tt.trans {a} {{order = array<i32: {str(order)[1:-1]}>}} : {ta} -> {t(new)}", (a,), new)
        elif kind == "reshape":
            merged = (*shape[:-2], shape[-2] * shape[-1]) if rank > 1 else None
            new = merged or ((shape[0] // 2, 2) if shape[0] > 2 else shape)
            emit(f"tt.reshape {a} : {ta} -> {t(new)}", (a,), new)
        elif kind == "join" and rank < 3:
            emit(f"tt.join {a}, {b} : {ta} -> {t((*shape, 2))}", (a, b), (*shape, 2))
        elif kind == "split" and rank > 1 and shape[-1] == 2:
            emit(f"tt.split {a} : {ta} -> {t(shape[:-1])}", (a,), shape[:-1], shape[:-1])
    return statements, shapes


def gluon_statements(seed):
    statements, shapes = tensor_statements(seed)
    rng = random.Random(-seed)
    deepest = max(map(len, shapes.values()))
    likely = [name for name in shapes if len(shapes[name]) == deepest]
    for number in range(rng.choice([1, 1, 2])):
        name = rng.choice(likely if rng.random() < 0.8 else list(shapes))
        dims = "x".join(map(str, shapes[name]))
        types = f"tensor<{dims}xi32, {AUTO}> -> tensor<{dims}xi32, {random_blocked(len(shapes[name]), rng)}>"
        statements.append(Statement(f"%seed{number} = gluon.set_auto_layout {name} : {types}", (), (name,)))
    return statements


def tensor_module(statements):
    return module("%c: i1, %n: i32", [each.text for each in statements])


#: By the instructions that a copy of it takes: the type of its pointers and of its buffer.
_ROW = blocked([1, 2], [1, 64], [1, 4], [1, 0])
_PLAIN = "#ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>"
COPY_TYPES = {
    rows: (
        f"tensor<{rows}x512x!tt.ptr<f16>, {_ROW}>",
        f"<{rows}x512xf16, {_PLAIN}, #ttg.shared_memory, mutable>",
    )
    for rows in (1, 2, 4)
}


def wait_program(seed, tame=False):
    """A nest of loops and branches that copy, commit and wait. A `tame` one avoids Triton's faults."""
    rng = random.Random(seed)
    lines = [f"%c{number} = arith.constant {number} : i32" for number in range(4)]

    def fresh():
        return f"%t{len(lines)}_{rng.randrange(10**6)}"

    def copy(tokens):
        rows, issued, committed = rng.choice(list(COPY_TYPES)), fresh(), fresh()
        pointers, buffer = COPY_TYPES[rows]
        lines.append(f"{issued} = ttg.async_copy_global_to_local %p{rows}, %m{rows} : {pointers} -> {buffer}")
        lines.append(f"{committed} = ttg.async_commit_group tokens {issued}")
        tokens += [committed] if tame else [issued, committed]

    def region(tokens, depth, count=0, not_from=0):
        for _ in range(rng.randrange(1, 5)):
            kind = rng.choice(["copy", "copy", "wait", "wait", *(["for", "if", "while"] if depth else [])])
            if kind == "copy":
                copy(tokens)
            elif kind == "wait":
                chosen = ", ".join(rng.choice(tokens[-5:]) for _ in range(rng.randrange(1, 3)))
                lines.append(f"{fresh()} = ttg.async_wait {chosen} {{num = 0 : i32}}")
            else:
                nest(kind, tokens, depth - 1)
        if count:
            if tame:
                copy(tokens)
            # A tame loop hands its arguments only towards the front, so that no chain is a cycle.
            given = [rng.choice(tokens[not_from + at + 1 :] if tame else tokens[-6:]) for at in range(count)]
            lines.append(f"scf.yield {', '.join(given)} : {', '.join([TOKEN] * count)}")

    def nest(kind, tokens, depth):
        count = rng.randrange(1, 3) if kind != "if" else rng.randrange(2)
        results, arguments = [fresh() for _ in range(count)], [fresh() for _ in range(count)]
        head, types = f"{', '.join(results)} = " if count else "", ", ".join([TOKEN] * count)
        carried = ", ".join(f"{argument} = {rng.choice(tokens)}" for argument in arguments)
        if kind == "for":
            bounds = f"{rng.choice(['%c0', '%c0', '%c2'])} to {rng.choice(['%c1', '%c3', '%n'])} step %c1"
            lines.append(f"{head}scf.for {fresh()} = {bounds} iter_args({carried}) -> ({types}) : i32 {{")
            region([*tokens, *arguments], depth, count, len(tokens))
        elif kind == "while":
            inner = [fresh() for _ in range(count)]
            lines.append(f"{head}scf.while ({carried}) : ({types}) -> ({types}) {{")
            lines.append(f"scf.condition(%c) {', '.join(arguments)} : {types}\n}} do {{")
            lines.append(f"^bb0({', '.join(f'{name}: {TOKEN}' for name in inner)}):")
            region([*tokens, *inner], depth, count, len(tokens))
        else:
            lines.append(f"{head}scf.if %c {f'-> ({types}) ' if count else ''}{{")
            region(list(tokens), depth, count)
            if count or tame or rng.random() < 0.5:
                lines.append("} else {")
                region(list(tokens), depth, count)
        lines.append("}")
        tokens += results

    tokens = []
    copy(tokens)
    region(tokens, 2)
    lines.append(f"%last = ttg.async_wait {rng.choice(tokens)} {{num = 0 : i32}}")
    buffers = (
        f"%p{rows}: {types[0]}, %m{rows}: !ttg.memdesc{types[1]}" for rows, types in COPY_TYPES.items()
    )
    return module(f"%c: i1, %n: i32, {', '.join(buffers)}", lines, "hip:gfx950", 64)


_TILE = blocked([1, 8], [2, 16], [4, 1], [1, 0])
_HELD = blocked([1, 128], [32, 1], [4, 1], [0, 1])
_SWIZZLED = "#ttg.nvmma_shared<{swizzlingByteWidth = 128, transposed = false, elementBitWidth = 16}>"
_TMEM = "#ttng.tensor_memory_encoding<blockM = 128, blockN = 128, unpacked = true>"
HALVES, INDICES = (f"tensor<128x128x{element}, {_TILE}>" for element in ("f16", "i32"))
POINTERS, INDEX_POINTERS = (f"tensor<128x128x!tt.ptr<{element}>, {_TILE}>" for element in ("f16", "i32"))
SUMS = f"tensor<128x128xf32, {_HELD}>"
OPERAND = f"!ttg.memdesc<128x128xf16, {_SWIZZLED}, #ttg.shared_memory>"
ACCUMULATOR = f"!ttg.memdesc<128x128xf32, {_TMEM}, #ttng.tensor_memory, mutable>"


def mma_program(seed):
    """A loop round one MMA, with each kind of operand, flag and access on which Triton is right."""
    rng = random.Random(seed)
    hint = "{tt.contiguity = dense<[1, 128]> : tensor<2xi32>, tt.divisibility = dense<16> : tensor<2xi32>}"
    arguments = (
        f"%n: i32, %p: {POINTERS} {hint}, %rough: {POINTERS}, %ip: {INDEX_POINTERS} {hint}, %h: {HALVES}, "
        f"%s: {OPERAND}, %z: {SUMS}"
    )
    allocation = f"%acc = ttng.tmem_alloc : () -> {ACCUMULATOR}"
    hoisted = rng.random() < 0.85
    body = ["%odd = arith.cmpi eq, %i, %n : i32", *([] if hoisted else [allocation])]

    def operand(name, kinds):
        kind = rng.choice(kinds)
        if kind == "outside":
            return "%s"
        if kind == "select":
            body.append(f"%{name} = arith.select %odd, %s, %s : {OPERAND}")
            return f"%{name}"
        pointers = "%rough" if kind == "rough" else "%p"
        if kind == "indirect":
            body.append(f"%{name}i = tt.load %ip : {INDEX_POINTERS}")
            body.append(f"%{name}p = tt.addptr %p, %{name}i {hint} : {POINTERS}, {INDICES}")
            pointers = f"%{name}p"
        body.append(f"%{name}l = tt.load {pointers} : {POINTERS}")
        body.append(f"%{name}c = arith.addf %{name}l, %h : {HALVES}")
        source = {"computed": f"%{name}c", "invariant": "%h"}.get(kind, f"%{name}l")
        body.append(f"%{name} = ttg.local_alloc {source} : ({HALVES}) -> {OPERAND}")
        return f"%{name}"

    def touch(name):
        kind = rng.choice(["", "", "read", "write", "copy", "modify"])
        guarded = kind and rng.random() < 0.3
        body.extend(["scf.if %odd {"] if guarded else [])
        if kind in ("read", "copy", "modify"):
            body.append(f"%{name} = ttng.tmem_load %acc : {ACCUMULATOR} -> {SUMS}")
            body.append(f"%{name}m = arith.mulf %{name}, %z : {SUMS}")
        if stored := {"write": "%z", "copy": f"%{name}", "modify": f"%{name}m"}.get(kind):
            body.append(f"ttng.tmem_store {stored}, %acc, %true : {SUMS} -> {ACCUMULATOR}")
        body.extend(["}"] if guarded else [])

    kinds = ["load", "load", "load", "outside", "rough", "indirect", "computed", "invariant"]
    a, b = operand("a", [*kinds, "select"]), operand("b", kinds)
    touch("before")
    flag = rng.choice(["%true", "%false", "%odd", "%flag"])
    body.append(f"ttng.tc_gen5_mma {a}, {b}, %acc, {flag}, %true : {OPERAND}, {OPERAND}, {ACCUMULATOR}")
    touch("after")
    stages = f"tt.num_stages = {rng.randrange(1, 6)} : i32"
    attrs = [
        name for name in ("tt.disallow_acc_multi_buffer", stages, "tt.warp_specialize") if rng.random() < 0.25
    ]
    lines = [
        "%true = arith.constant true",
        "%false = arith.constant false",
        *([allocation] if hoisted else []),
        "%r = scf.for %i = %n to %n step %n iter_args(%flag = %false) -> (i1) : i32 {",
        *body,
        f"scf.yield {rng.choice(['%true', '%odd'])} : i1",
        f"}} {{{', '.join(attrs)}}}" if attrs else "}",
    ]
    return module(arguments, lines, "cuda:100")


def before_pipelining(target):
    """The kernel set, taken by Triton's own passes to where it assigns latencies."""
    needs.triton_wheel("3.5")
    names = "coalesce remove_layout_conversions accelerate_matmul remove_layout_conversions"
    later = [f"passes.ttgpuir.add_{name}" for name in ("fuse_nested_loops", "optimize_accumulator_init")]
    pipeline = [
        ("passes.ttir.add_convert_to_ttgpuir", f"cuda:{target[2:]}", 4, 32, 1),
        *(f"passes.ttgpuir.add_{name}" for name in names.split()),
        ("passes.ttgpuir.add_optimize_dot_operands", True),
        "nvidia.passes.ttnvgpuir.add_optimize_descriptor_encoding",
        *later,
        "passes.common.add_canonicalizer",
        ("passes.ttgpuir.add_hoist_tmem_alloc", False),
        "nvidia.passes.ttnvgpuir.add_promote_lhs_to_tmem",
    ]
    texts = {name: text for name, text in ir_texts("3.5", target, "ttir").items() if "scf.for" in text}
    answers = oracle.run_passes(texts.values(), pipeline)
    return {name: answer.text for name, answer in zip(texts, answers, strict=True)}
