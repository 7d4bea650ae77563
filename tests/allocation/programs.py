"""Seeded random programs that use shared memory, and what the allocator said of a module."""

import re

from tests.layouts.asking import type_text
from tests.layouts.sampling import Sampler
from workbench import layouts as L

PADDED = {"3.5": "amdgpu.use_padded_scratch_shmem", "3.6": "amdg.use_padded_scratch_shmem"}
SHARED = "#ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>"
ELEMENTS = ["i1", "i8", "f16", "f16", "f32", "f32", "i64", "!tt.ptr<f32>"]


def tritons_passes(release, target, warp_groups=True):
    """Triton's allocation pass, after those of its pipeline that bear on it."""
    vendor, _, arch = target.partition(":")
    if release == "3.4":
        allocate = "passes.ttgpuir.add_allocate_shared_memory"
    elif vendor == "cuda":
        allocate = ("nvidia.passes.ttgpuir.add_allocate_shared_memory_nv", int(arch), 87)
    else:
        allocate = ("amd.passes.ttgpuir.add_allocate_shared_memory", *[arch] * (release >= "3.8"))
    groups = ("passes.ttgpuir.add_allocate_warp_groups", *[False] * (release >= "3.8"))
    return [*[groups] * warp_groups, "passes.convert.add_scf_to_cf", allocate]


def lanes_of(target):
    return 64 if target.startswith("hip:gfx9") else 32


def allocation_of(text):
    """Each offset in printed order, and the total."""
    offsets = [int(offset) for offset in re.findall(r"allocation\.offset = (\d+)", text)]
    return offsets, int(re.search(r"ttg\.shared = (\d+)", text)[1])


def module_text(body, warps=4, lanes=64, ctas=1, target="hip:gfx942"):
    attributes = (
        f'"ttg.num-ctas" = {ctas} : i32, "ttg.num-warps" = {warps} : i32, '
        f'ttg.target = "{target}", "ttg.threads-per-warp" = {lanes} : i32'
    )
    return f"module attributes {{{attributes}}} {{\n{body}\n}}\n"


def buffer_type(size):
    return f"!ttg.memdesc<{size}xi8, {SHARED}, #ttg.shared_memory, mutable>"


def _one_op(sampler, arguments, op, target):
    body = f"tt.func @f({arguments}) {{\n{op}\ntt.return\n}}"
    return module_text(body, sampler.warps, sampler.lanes, sampler.ctas, target)


def _nearby(sampler, encoding, shape):
    """The layout with a few bases swapped. Unrelated layouts seldom share a warp or an instruction."""
    parts = [list(bases) for bases in L.linear_layout(encoding, shape).bases.values()]
    slots = [(part, at) for part in parts[: sampler.choice([2, 3])] for at in range(len(part))]
    for _ in range(sampler.randint(1, 4)):
        (one, at), (other, to) = sampler.choice(slots), sampler.choice(slots)
        one[at], other[to] = other[to], one[at]
    return L.Linear(*map(tuple, parts))


def random_conversion(sampler, release, target):
    sampler.new_machine(lanes_of(target))
    shape = sampler.shape(sampler.randint(1, 3), low=sampler.choice([0, 3]))
    element, first = sampler.choice(ELEMENTS), sampler.registers(shape, plain=True)
    second = _nearby(sampler, first, shape) if sampler.flip() else sampler.registers(shape, plain=True)
    source, result = (type_text(each, shape, release, element) for each in sampler.sample([first, second], 2))
    scheme = f"{{{PADDED[release]}}}" if release in PADDED and sampler.flip() else ""
    return _one_op(
        sampler, f"%x: {source}", f"%y = ttg.convert_layout %x {scheme} : {source} -> {result}", target
    )


def random_op_with_scratch(sampler, release, target):
    """A reduction, a scan, a gather, a histogram or an atomic."""
    sampler.new_machine(lanes_of(target))
    rank = sampler.randint(1, 3)
    shape, axis = sampler.shape(rank), sampler.randrange(rank)
    encoding = sampler.blocked(rank) if sampler.flip() else sampler.registers(shape, plain=True)
    element = sampler.choice(["i8", "i16", "i32", "i64"])

    def tensor(element=element, shape=shape, encoding=encoding):
        return type_text(encoding, shape, release, element)

    def combining(name, result):
        region = (
            f"^bb0(%a: {element}, %b: {element}):\n%c = arith.addi %a, %b : "
            f"{element}\ntt.{name}.return %c : {element}"
        )
        reverse = ", reverse = false" * (name == "scan")
        head = f'%y = "tt.{name}"(%x) <{{axis = {axis} : i32{reverse}}}>'
        return f"{head} ({{\n{region}\n}}) : ({tensor()}) -> {result}"

    arguments = f"%x: {tensor()}"
    match sampler.choice(["reduce", "scan", "gather", "histogram", "atomic"]):
        case "reduce":
            sliced = f"#ttg.slice<{{dim = {axis}, parent = {encoding.spell(release)}}}>"
            dims = "".join(f"{size}x" for dim, size in enumerate(shape) if dim != axis)
            op = combining("reduce", f"tensor<{dims}{element}, {sliced}>" if dims else element)
        case "scan":
            op = combining("scan", tensor())
        case "gather":
            gathered = (*shape[:axis], sampler.power(0, 6), *shape[axis + 1 :])
            other = encoding if sampler.random() < 0.7 else sampler.blocked(rank)
            indices, result = (tensor(each, gathered, other) for each in ("i32", element))
            arguments += f", %i: {indices}"
            op = f"%y = tt.gather %x[%i] {{axis = {axis} : i32}} : ({tensor()}, {indices}) -> {result}"
        case "histogram":
            values, bins = (tensor("i32", sampler.shape(1), sampler.blocked(1)) for _ in range(2))
            arguments, op = f"%x: {values}", f"%y = tt.histogram %x : {values} -> {bins}"
        case _:
            pointers = tensor(f"!tt.ptr<{element}>")
            arguments += f", %p: {pointers}"
            op = f"%y = tt.atomic_rmw add, relaxed, gpu, %p, %x : ({pointers}, {tensor()}) -> {tensor()}"
            op += f"\ntt.store %p, %y : {pointers}" * (sampler.random() < 0.8)
    return _one_op(sampler, arguments, op, target)


class Program:
    """Allocations, views, scratch and calls, in loops, branches and partitions that pass buffers on."""

    def __init__(self, seed, length=14, target="hip:gfx942"):
        self.random = Sampler(seed)
        self.lanes = lanes_of(target)
        self.count = 0
        self.lines = []
        self.block([], length, depth=0)
        callee = f"tt.func private @g() {{\n%b = ttg.local_alloc : () -> {buffer_type(512)}\ntt.return\n}}"
        main = "\n".join(["tt.func @f(%c: i1, %n: i32) {", *self.lines, "tt.return", "}"])
        self.text = module_text(f"{callee}\n{main}", lanes=self.lanes, target=target)

    def name(self):
        self.count += 1
        return f"%v{self.count}"

    def block(self, outer, length, depth, partition=False):
        """Adds ops. `outer` and the result are the (name, size) of each buffer in scope."""
        scope = list(outer)
        for _ in range(length):
            kinds = ["allocate"] * 3 + ["scratch"] * (not partition) + ["call"] * (not partition)
            if scope:
                kinds += ["use"] * 3 + ["view"] + ["loop", "branch"] * (depth < 2 and not partition)
                kinds += ["specialize"] * (depth == 0)
            getattr(self, self.random.choice(kinds))(scope, depth)
        return scope

    def allocate(self, scope, depth):
        name, size = self.name(), self.random.choice([2, 16, 128, 128, 512, 512, 1024, 4096])
        alignment = self.random.choice(["", "", "", "{alignment = 256 : i32}"])
        self.lines.append(f"{name} = ttg.local_alloc {alignment} : () -> {buffer_type(size)}")
        scope.append((name, size))

    def use(self, scope, depth):
        name, size = self.random.choice(scope)
        self.lines.append(f"ttg.local_dealloc {name} : {buffer_type(size)}")

    def view(self, scope, depth):
        (source, size), name = self.random.choice(scope), self.name()
        self.lines.append(
            f"{name} = ttg.memdesc_reinterpret {source} : {buffer_type(size)} -> {buffer_type(size)}"
        )
        scope.append((name, size))

    def scratch(self, scope, depth):
        blocked = L.Blocked((1,), (self.lanes,), (4,), (0,)).spell("3.5")
        values, bins = (f"tensor<{size}xi32, {blocked}>" for size in (256, self.random.power(5, 9)))
        name = self.name()
        self.lines.append(f"{name} = tt.splat %n : i32 -> {values}")
        self.lines.append(f"{self.name()} = tt.histogram {name} : {values} -> {bins}")

    def call(self, scope, depth):
        self.lines.append("tt.call @g() : () -> ()")

    def region(self, scope, depth, size):
        # Here an unread argument of a loop lasts through the body's first op, so that one holds no buffers.
        self.lines.append(f"{self.name()} = arith.addi %n, %n : i32")
        inner = self.block(scope, self.random.randint(1, 5), depth + 1)
        name = self.random.choice([name for name, each in inner if each == size])
        self.lines.append(f"scf.yield {name} : {buffer_type(size)}")

    def loop(self, scope, depth):
        (start, size), result, carried = self.random.choice(scope), self.name(), self.name()
        header = f"scf.for {self.name()} = %n to %n step %n iter_args({carried} = {start})"
        self.lines.append(f"{result} = {header} -> ({buffer_type(size)}) : i32 {{")
        self.region([*scope, (carried, size)], depth, size)
        self.lines.append("}")
        scope.append((result, size))

    def branch(self, scope, depth):
        (_, size), result = self.random.choice(scope), self.name()
        self.lines.append(f"{result} = scf.if %c -> ({buffer_type(size)}) {{")
        self.region(scope, depth, size)
        self.lines.append("} else {")
        self.region(scope, depth, size)
        self.lines.append("}")
        scope.append((result, size))

    def specialize(self, scope, depth):
        captured, size = self.random.choice(scope)
        self.lines += [f"ttg.warp_specialize({captured}, %n)", "default {"]
        self.block(scope, self.random.randint(0, 4), depth + 1)
        self.lines += ["ttg.warp_yield", "}"]
        for number in range(self.random.randint(1, 2)):
            inner, warps = self.name(), self.random.power(0, 2)
            self.lines.append(
                f"partition{number}({inner}: {buffer_type(size)}, {self.name()}: i32) num_warps({warps}) {{"
            )
            self.block([(inner, size)], self.random.randint(0, 4), depth + 1, partition=True)
            self.lines += ["ttg.warp_return", "}"]
        self.lines.append(f": ({buffer_type(size)}, i32) -> ()")
