"""The target interface, in PTX."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

from workbench import codegen
from workbench.hardware import Gpu
from workbench.hardware.matrices import MatrixInstruction
from workbench.hardware.mma import oldest_ptx
from workbench.passes.lowering.builder import Builder
from workbench.passes.lowering.code import WIDTHS, Program, Reg
from workbench.passes.lowering.context import Lowering
from workbench.passes.lowering.sinking import sink_index_arithmetic
from workbench.passes.lowering.target import Hints, Ordering, Target, size_of, word_type
from workbench.passes.memory.insert_proxy_fences import ENGINE_READS
from workbench.passes.plans.partitions import registers_of, workers_of
from workbench.passes.plans.tensor_maps import TMA_OPS
from workbench.runtime.cuda import CudaKernel
from workbench.signature import TENSOR_MAP_BYTES, Signature
from workbench.targets.cuda import floats, partitions, warp_group
from workbench.targets.cuda.ptx import SHARED, Statement, staged_address
from workbench.targets.cuda.rules import rules_for
from workbench.targets.cuda.selection import select_wide_products

#: Words that ptxas and LLVM keep for themselves, though they look like any other name.
_RESERVED = re.compile(r"WARP_SZ|A7|function_name|inlined_at|__(?:cuda|nv|U[DF]T|local_depot)\w*")
_ATOMICS = {
    "_and": "and.b",
    "_or": "or.b",
    "_xor": "xor.b",
    "xchg": "exch.b",
    "add": "add.u",
    "max": "max.s",
    "min": "min.s",
    "umax": "max.u",
    "umin": "min.u",
}
_ATOMICS_OF_32_BITS = {"uinc_wrap": "inc.u", "udec_wrap": "dec.u"}
#: It has copies to `.shared::cta`. Also, assemblers for earlier ones take a tensor map's strides in 16 bytes.
_PTX_FOR_TMA = 86
#: `setmaxnreg` takes 256, but ptxas ignores a `.maxnreg` of that many.
_MOST_REGISTERS = 255
_BY_VALUE = (
    f"{{llvm.byval = !llvm.array<{TENSOR_MAP_BYTES} x i8>, llvm.align = 64 : i64, nvvm.grid_constant}}"
)


class Cuda(Target):
    loads_matrices = True
    is_short_of_registers = inlines_math = True
    # Shared addresses take 32 bits. Moves are coalesced, or else ptxas would serialise each wgmma.
    llvm_options = ("-nvptx-short-ptr", "-optimize-regalloc=true")

    def __init__(self, gpu: Gpu) -> None:
        self.gpu, self.name, self.stores_matrices = gpu, gpu.name, gpu.has_stmatrix
        self.rules, self.has_tensor_maps = rules_for(gpu), gpu.has_async_proxy
        self._most_registers = 0
        self._copied_by_stores = self._has_engines = False
        self._symbol, self._ptx_version = "", gpu.ptx_version

    def define_kernel(
        self, program: Program, signature: Signature, body: Callable[[Builder, list[Reg]], None]
    ) -> None:
        self._symbol = re.sub(r"[^A-Za-z0-9_]|^(?![A-Za-z])", "_", signature.name).ljust(2, "_")
        if _RESERVED.fullmatch(self._symbol):
            self._symbol = f"kernel_{self._symbol}"
        program.declarations[SHARED] = (
            f"llvm.mlir.global external @{SHARED}() {{addr_space = 3 : i32, alignment = 1024 : i64}}"
            " : !llvm.array<0 x i8>"
        )
        b = Builder(program, "", signature.registers, prefix="ptx_kernelcc")
        arguments, at = list(b.params), 0
        for parameter in signature.parameters:
            if parameter.tensor_map:
                # As a `__grid_constant__`, the map is read where the launch put it, and is not copied.
                b.params[at].type, b.params[at].template = "!llvm.ptr", _BY_VALUE
                arguments[at] = b.cast("ptrtoint", b.params[at], "i64")
            at += len(parameter.received)
        body(b, arguments)
        b.return_()
        sink_index_arithmetic(b.function)
        select_wide_products(b.function)
        limits = {"reqntid": signature.threads, "maxnreg": self._most_registers}
        settings = [f'["nvvm.{name}", "{limit}"]' for name, limit in limits.items() if limit]
        b.function.attributes = f"nvvm.kernel, passthrough = [{', '.join(settings)}]"
        program.name_kernel(b.function, self._symbol)
        self._symbol = b.function.name

    def run_kernel(self, cx: Lowering, body: Callable[[], object]) -> None:
        """ptxas ignores `setmaxnreg` unless `.maxnreg` says what the warps start with."""
        registers = registers_of(workers_of(cx.kernel), self.gpu)
        self._most_registers = registers.at_launch if registers else cx.graph.root.attr("ttg.maxnreg", 0)
        self._most_registers = min(self._most_registers, _MOST_REGISTERS)
        if cx.graph.ops(*TMA_OPS, "ttng.tensormap_create"):
            self._ptx_version = max(self._ptx_version, _PTX_FOR_TMA)
        partitions.run_kernel(cx, body)

    def assembly(self, llvm: str) -> str:
        # The builder has already folded and hoisted, and ptxas optimises PTX anew, so LLVM only selects.
        machine = codegen.TargetMachine(
            "nvptx64-nvidia-cuda",
            self.gpu.processor,
            f"+ptx{self._ptx_version}",
            level=0,
            options=self.llvm_options,
        )
        return codegen.assembly(llvm, machine)

    def finish(self, llvm: str, signature: Signature) -> CudaKernel:
        return CudaKernel(self.assembly(llvm), signature, self.name, self._symbol)

    # Threads

    def _special(self, b: Builder, name: str) -> Reg:
        return b.call(f"llvm.nvvm.read.ptx.sreg.{name}", (), "i32", pure=True)

    def thread_id(self, b: Builder) -> Reg:
        return self._special(b, "tid.x")

    def program_id(self, b: Builder, axis: int) -> Reg:
        return self._special(b, f"ctaid.{'xyz'[axis]}")

    def num_programs(self, b: Builder, axis: int) -> Reg:
        return self._special(b, f"nctaid.{'xyz'[axis]}")

    def barrier(self, b: Builder) -> None:
        if self.named_barrier:
            partitions.barrier(b, self.named_barrier)
        else:
            b.call("llvm.nvvm.barrier.cta.sync.aligned.all", [b.i32(0)])

    def ballot(self, b: Builder, predicate: Reg) -> Reg:
        return b.call("llvm.nvvm.vote.ballot.sync", [b.i32(-1), predicate], "i32")

    def _shuffle(self, b: Builder, mode: str, words: Sequence[Reg], lane: Reg) -> list[Reg]:
        return [
            b.call(f"llvm.nvvm.shfl.sync.{mode}.i32", [b.i32(-1), word, lane, b.i32(31)], "i32")
            for word in words
        ]

    def shuffle(self, b: Builder, words: Sequence[Reg], lane: Reg) -> list[Reg]:
        return self._shuffle(b, "idx", words, lane)

    def shuffle_xor(self, b: Builder, words: Sequence[Reg], lane_mask: int) -> list[Reg]:
        return self._shuffle(b, "bfly", words, b.i32(lane_mask))

    # Memory. A masked access is predicated: a branch round each would keep loads from being issued together.

    def shared_pointer(self, b: Builder, address: Reg, size: int, *, write: bool) -> Reg:
        return b.advance(b.address_of(SHARED, 3), address)

    def load_global(
        self, b: Builder, address: Reg, other: Sequence[Reg], mask: Reg | None, hints: Hints
    ) -> list[Reg]:
        if mask is None and hints == Hints():
            return super().load_global(b, address, other, mask, hints)
        ptx, (words, shape) = Statement(b), _as_operands(b, other)
        loaded = ptx.updated(words) if mask else ptx.results([word.type for word in words])
        space = ".volatile.global" if hints.volatile else f".global{_policy(hints, ('ca', 'cg', 'cs', 'cv'))}"
        results = ptx.emit(f"{ptx.guard(mask)}ld{space}{shape} {loaded}, {ptx.address(address)};")
        return [b.resize(results[0], "i8")] if size_of(other) == 1 else b.words(results, other[0].type)

    def store_global(
        self, b: Builder, address: Reg, values: Sequence[Reg], mask: Reg | None, hints: Hints
    ) -> None:
        ptx, (words, shape) = Statement(b), _as_operands(b, values)
        policy = _policy(hints, ("wb", "cg", "cs", "wt"))
        ptx.emit(f"{ptx.guard(mask)}st.global{policy}{shape} {ptx.address(address)}, {ptx.inputs(words)};")

    def store_shared(self, b: Builder, address: Reg, values: Sequence[Reg], mask: Reg | None = None) -> None:
        ptx, (words, shape) = Statement(b), _as_operands(b, values)
        ptx.emit(f"{ptx.guard(mask)}st.shared{shape} {ptx.shared_address(address)}, {ptx.inputs(words)};")

    def add_shared(self, b: Builder, address: Reg, amount: Reg, mask: Reg | None = None) -> None:
        ptx = Statement(b)
        ptx.emit(f"{ptx.guard(mask)}red.shared.add.u32 {ptx.shared_address(address)}, {ptx.input(amount)};")

    def sync_scope(self, scope: str) -> str:
        return {"cta": 'syncscope("block")', "gpu": 'syncscope("device")', "sys": ""}[scope]

    def _atom(
        self, b: Builder, operation: str, address: Reg, values: Sequence[Reg], ordering: Ordering
    ) -> Reg:
        ptx = Statement(b)
        ptx.results([values[0].type])
        operands = ", ".join([ptx.address(address), *map(ptx.input, values)])
        return ptx.emit(f"atom.global.{ordering.scope}.{ordering.semantics}.{operation} $0, {operands};")[0]

    def atomic(self, b: Builder, kind: str, address: Reg, value: Reg, ordering: Ordering) -> Reg:
        bits = WIDTHS[value.type]
        if kind == "fadd" and (value.type != "bf16" or self.gpu.has_bf16_atomics):
            return self._atom(b, f"add{'.noftz' * (bits == 16)}.{value.type}", address, [value], ordering)
        if operation := {32: _ATOMICS | _ATOMICS_OF_32_BITS, 64: _ATOMICS}.get(bits, {}).get(kind):
            return self._atom(b, f"{operation}{bits}", address, [value], ordering)
        # The GPU has no such atomic, and LLVM builds it from compare-and-swap.
        return super().atomic(b, kind, address, value, ordering)

    def compare_and_swap(
        self, b: Builder, address: Reg, expected: Reg, value: Reg, ordering: Ordering
    ) -> Reg:
        if value.type == "i8":
            return super().compare_and_swap(b, address, expected, value, ordering)
        return self._atom(b, f"cas.b{WIDTHS[value.type]}", address, [expected, value], ordering)

    def copy_async(
        self, b: Builder, shared: Reg, address: Reg, other: Sequence[Reg], mask: Reg | None, hints: Hints
    ) -> None:
        size = size_of(other)
        if size < 4:
            # `cp.async` cannot move so little. Landing early is always allowed.
            self.store_shared(b, shared, self.load_global(b, address, other, mask, hints))
            self._copied_by_stores = True
            return
        ptx, level = Statement(b), "cg" if size == 16 and hints.cache != "ca" else "ca"
        copy = f"cp.async.{level}.shared.global {ptx.shared_address(shared)}, {ptx.address(address)}, {size}"
        if mask is None:
            ptx.emit(f"{copy};")
        elif all(value.const == 0 for value in other):
            # What the copy does not read, it fills with zeros.
            ptx.emit(f"{copy}, {ptx.input(b.select(mask, b.i32(size), b.i32(0)))};")
        else:
            ptx.emit(f"{ptx.guard(mask)}{copy};")
            self.store_shared(b, shared, other, b.not_(mask))
            self._copied_by_stores = True

    def enter(self, cx: Lowering) -> None:
        self._has_engines = bool(cx.graph.ops(*ENGINE_READS))

    def after_copying(self, cx: Lowering) -> None:
        """`insert-proxy-fences` does not see the plain stores that stand in for a copy."""
        if self._copied_by_stores and self._has_engines:
            warp_group.proxy_fence(cx, cx.op)
        self._copied_by_stores = False

    def commit_copies(self, b: Builder) -> None:
        b.call("llvm.nvvm.cp.async.commit.group")

    def wait_for_groups(self, b: Builder, pending: int) -> None:
        b.call("llvm.nvvm.cp.async.wait.group", [b.i32(pending)])

    # Tensor cores

    def load_matrices(self, b: Builder, address: Reg, count: int, transposed: bool) -> list[Reg]:
        ptx, shape = Statement(b), f"m8n8.x{count}{'.trans' * transposed}"
        operands = f"{ptx.results(['i32'] * count)}, {ptx.address(staged_address(b, address))}"
        words = ptx.emit(f"ldmatrix.sync.aligned.{shape}.shared.b16 {operands};")
        # With whole operands live at once, ptxas saves registers by running dependent products back to back.
        b.function.late.add(b.function.effects[-1])
        return words

    def store_matrices(self, b: Builder, address: Reg, words: Sequence[Reg], transposed: bool) -> None:
        ptx, shape = Statement(b), f"m8n8.x{len(words)}{'.trans' * transposed}"
        ptx.emit(
            f"stmatrix.sync.aligned.{shape}.shared.b16 {ptx.shared_address(address)}, {ptx.inputs(words)};"
        )

    def multiply_matrices(
        self,
        b: Builder,
        instruction: MatrixInstruction,
        left: Sequence[Reg],
        right: Sequence[Reg],
        total: Sequence[Reg],
    ) -> list[Reg]:
        self._ptx_version = max(self._ptx_version, oldest_ptx(instruction))
        ptx, factor = Statement(b), "f64" if left[0].type == "f64" else "i32"
        sums = b.words(total, word_type(total[0].type, len(total)))
        operands = [ptx.results([each.type for each in sums])]
        operands += map(ptx.inputs, (b.words(left, factor), b.words(right, factor), sums))
        return b.words(ptx.emit(f"{instruction.name} {', '.join(operands)};", pure=True), total[0].type)

    # The rest

    def native_float(self, b: Builder, name: str, args: Sequence[Reg]) -> Reg | None:
        return floats.native_float(b, name, args)

    def native_conversion(
        self, b: Builder, values: Sequence[Reg], source: str, destination: str, rounding: str
    ) -> list[Reg] | None:
        return floats.native_conversion(b, self.gpu, values, source, destination, rounding)

    def _generic_text(self, b: Builder, text: str) -> Reg:
        return b.cast("addrspacecast", b.text(text, self.global_space), "!llvm.ptr")

    def print(self, b: Builder, format_: str, args: Sequence[Reg]) -> None:
        with b.at_entry():
            packed = b.in_place(
                "llvm.alloca %s x i64 : (i32) -> !llvm.ptr", "!llvm.ptr", b.i32(max(1, len(args)))
            )
        offset = 0
        for arg in args:
            size = size_of([arg])
            offset += -offset % size
            b.store(b.advance(packed, offset), arg, size)
            offset += size
        b.call("vprintf", [self._generic_text(b, f"{format_}\n"), packed], "i32")

    def abandon(self, b: Builder, message: str) -> None:
        """A message would take a call, and ptxas serialises every `wgmma` of a kernel that has one."""
        b.asm("trap;", "")

    def fail(self, b: Builder, message: str) -> None:
        text, unknown = self._generic_text(b, message), self._generic_text(b, self._symbol)
        b.call("__assertfail", [text, unknown, b.i32(0), unknown, b.const(1, "i64")])


def _as_operands(b: Builder, values: Sequence[Reg]) -> tuple[list[Reg], str]:
    """The registers of an access, and its PTX suffix. There are no 8-bit registers."""
    words = b.words(values, word_type(values[0].type, len(values)))
    shape = f"{f'.v{len(words)}' * (len(words) > 1)}.b{WIDTHS[words[0].type]}"
    return [b.resize(word, "i16") if word.type == "i8" else word for word in words], shape


def _policy(hints: Hints, caches: Sequence[str]) -> str:
    """PTX takes a cache operator or an eviction priority, not both."""
    if hints.cache in caches:
        return f".{hints.cache}"
    return "" if hints.evict == "evict_normal" else f".L1::{hints.evict}"
