"""The target interface, in LLVM's intrinsics for AMD GPUs."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any

from workbench import codegen
from workbench.hardware import Gpu
from workbench.hardware.matrices import MatrixInstruction
from workbench.ir.graph import Graph, Op
from workbench.passes.lowering.builder import Builder, signed
from workbench.passes.lowering.code import Program, Reg, most_bits_held
from workbench.passes.lowering.context import Context, Lowering, lowers
from workbench.passes.lowering.target import Hints, Target, WaveLoad, bundle, size_of
from workbench.passes.plans.async_copies import COPIES
from workbench.signature import Signature
from workbench.targets.hip import buffers, floats, matrices, messages
from workbench.targets.hip.code_object import CodeObject

_SHARED, _SINK = "workbench_shared", "workbench_sink"
_VERSION = "amdhsa_code_object_version"
#: The runtime must set up each of these unless the kernel disowns it, which only LLVM's optimiser would do.
_UNUSED_SERVICES = (
    "hostcall-ptr",
    "heap-ptr",
    "default-queue",
    "completion-action",
    "multigrid-sync-arg",
    "queue-ptr",
)
#: Instructions. With more, as when a large dot is unrolled, LLVM's scheduler and allocator take minutes.
_MOST_OPTIMISED = 20_000
#: Held by a thread at once. This is twice its registers, and the allocator's time soars with what it spills.
_MOST_WORDS = 1024
#: LLVM's time grows with the square of the branches on which lanes may differ.
_MOST_BLOCKS_FOR_MASKS = 1024
_SCOPES = {"cta": 'syncscope("workgroup")', "gpu": 'syncscope("agent")', "sys": ""}

# LLVM waits for every direct load before an access to shared memory that may alias it. Our own waits and
# barriers already order the two, so they are declared not to alias.
_DOMAIN = '#llvm.alias_scope_domain<id = "workbench">'
_COPY_SCOPE, _OTHER_SCOPE = (
    f'[#llvm.alias_scope<id = "{id_}", domain = {_DOMAIN}>]' for id_ in ("copies", "others")
)
_IS_A_COPY = f"alias_scopes = {_COPY_SCOPE}"
_IS_NO_COPY = f", alias_scopes = {_OTHER_SCOPE}, noalias_scopes = {_COPY_SCOPE}"

_HINTS = {
    "rocdl.s.setprio": ("i16", "priority"),
    "rocdl.sched.barrier": ("i32", "mask"),
    "rocdl.sched.group.barrier": ("i32", "mask", "size", "groupId"),
    "rocdl.iglp.opt": ("i32", "variant"),
}
RULES = dict(buffers.RULES)


@lowers(*_HINTS, table=RULES)
def scheduling_hint(cx: Lowering, op: Op) -> None:
    """It goes on to guide LLVM's scheduler, unless it is in the keywords of a newer LLVM than ours."""
    type_, *names = _HINTS[op.name]
    numbers = [op.attr(name) for name in names]
    if all(isinstance(number, int) for number in numbers):
        cx.b.call(op.name.replace("rocdl", "llvm.amdgcn"), [cx.b.const(number, type_) for number in numbers])


class Hip(Target):
    rules = RULES

    def __init__(self, gpu: Gpu, graph: Graph) -> None:
        self.gpu, self.name = gpu, gpu.name
        self.warp_sizes, self.wave_copy_sizes = (gpu.warp_size,), gpu.direct_load_sizes
        self.adapt_to(graph)

    def adapt_to(self, graph: Graph) -> None:
        self._loads_directly = bool(self.gpu.direct_load_sizes and graph.ops(*COPIES))
        if self._loads_directly:
            self.passes = (f"update-async-wait-count=arch={self.gpu.processor}",)
            self.shared_attributes = _IS_NO_COPY

    def define_kernel(
        self, program: Program, signature: Signature, body: Callable[[Builder, list[Reg]], None]
    ) -> None:
        threads = signature.threads
        program.declarations[_SHARED] = (
            f"llvm.mlir.global internal @{_SHARED}() {{addr_space = 3 : i32, alignment = 1024 : i64}}"
            f" : !llvm.array<{max(4, signature.shared_bytes)} x i8>"
        )
        program.declarations[_VERSION] = (
            f'llvm.module_flags [#llvm.mlir.module_flag<error, "{_VERSION}", 500 : i32>]'
        )
        settings = (
            f'["amdgpu-flat-work-group-size", "{threads},{threads}"], ["uniform-work-group-size", "true"], '
        ) + ", ".join(f'"amdgpu-no-{service}"' for service in _UNUSED_SERVICES)
        symbol = re.sub(r"\W|^(?=\d|workbench_|text\d)", "_", signature.name, flags=re.ASCII)
        b = Builder(program, "", signature.registers, "", "amdgpu_kernelcc", f"passthrough = [{settings}]")
        body(b, b.params)
        b.return_()
        program.name_kernel(b.function, symbol)
        self._function = b.function

    def _machine(self, llvm: str) -> codegen.TargetMachine:
        optimised = (
            llvm.count("\n  ") <= _MOST_OPTIMISED and most_bits_held(self._function) < 32 * _MOST_WORDS
        )
        return codegen.TargetMachine(
            "amdgcn-amd-amdhsa", self.gpu.processor, level=2 * optimised, optimised=optimised
        )

    def assembly(self, llvm: str) -> str:
        return codegen.assembly(llvm, self._machine(llvm))

    def finish(self, llvm: str, signature: Signature) -> CodeObject:
        return CodeObject(llvm, self._machine(llvm), signature)

    # Threads

    def thread_id(self, b: Builder) -> Reg:
        return b.call("llvm.amdgcn.workitem.id.x", (), "i32", pure=True)

    def program_id(self, b: Builder, axis: int) -> Reg:
        return b.call(f"llvm.amdgcn.workgroup.id.{'xyz'[axis]}", (), "i32", pure=True)

    def num_programs(self, b: Builder, axis: int) -> Reg:
        """The runtime's hidden arguments start with the number of workgroups on each axis."""
        hidden = b.call("llvm.amdgcn.implicitarg.ptr", (), "!llvm.ptr<4>", pure=True)
        return b.load(b.advance(hidden, 4 * axis), "i32", 4)

    def barrier(self, b: Builder) -> None:
        if self._loads_directly:
            # A fence would wait for the direct loads too. A CDNA workgroup shares one cache, which serves
            # global accesses in order, so only those to shared memory have to be complete.
            self._wait(b, shared=0)
            b.call("llvm.amdgcn.s.barrier")
            return
        b.effect(f"llvm.fence {_SCOPES['cta']} release", "")
        b.call("llvm.amdgcn.s.barrier")
        b.effect(f"llvm.fence {_SCOPES['cta']} acquire", "")

    def ballot(self, b: Builder, predicate: Reg) -> Reg:
        type_ = f"i{self.gpu.warp_size}"
        return b.call(f"llvm.amdgcn.ballot.{type_}", [predicate], type_)

    def shuffle(self, b: Builder, words: Sequence[Reg], lane: Reg) -> list[Reg]:
        address = b.shl(b.and_(lane, self.gpu.warp_size - 1), 2)
        return [b.call("llvm.amdgcn.ds.bpermute", [address, word], "i32") for word in words]

    def shuffle_xor(self, b: Builder, words: Sequence[Reg], lane_mask: int) -> list[Reg]:
        """Within four lanes it is a modifier of a move, and within 32 a pattern that needs no address."""
        if lane_mask < 4:
            quad = b.i32(sum((lane ^ lane_mask) << 2 * lane for lane in range(4)))
            every_row_and_bank = [quad, b.i32(15), b.i32(15), b.const(1, "i1")]
            return [
                b.call("llvm.amdgcn.update.dpp.i32", [b.i32(0), word, *every_row_and_bank], "i32")
                for word in words
            ]
        if lane_mask < 32:
            return [
                b.call("llvm.amdgcn.ds.swizzle", [word, b.i32(lane_mask << 10 | 31)], "i32") for word in words
            ]
        return self.shuffle(b, words, b.xor(self.thread_id(b), lane_mask))

    # Memory

    def shared_pointer(self, b: Builder, address: Reg, size: int, *, write: bool) -> Reg:
        return b.advance(b.address_of(_SHARED, 3), address)

    def load_global(
        self, b: Builder, address: Reg, other: Sequence[Reg], mask: Reg | None, hints: Hints
    ) -> list[Reg]:
        if mask is None or len(b.function.blocks) < _MOST_BLOCKS_FOR_MASKS:
            return super().load_global(b, address, other, mask, hints)
        loaded = super().load_global(b, _or_sink(b, address, mask), other, None, hints)
        return [b.select(mask, value, fallback) for value, fallback in zip(loaded, other, strict=True)]

    def store_global(
        self, b: Builder, address: Reg, values: Sequence[Reg], mask: Reg | None, hints: Hints
    ) -> None:
        if mask and len(b.function.blocks) >= _MOST_BLOCKS_FOR_MASKS:
            address, mask = _or_sink(b, address, mask), None
        super().store_global(b, address, values, mask, hints)

    def caching(self, hints: Hints, *, write: bool) -> dict[str, Any]:
        """LLVM chooses the chip's bits. A volatile access goes past every cache."""
        streams = hints.cache == "cs" or (hints.cache == "cg" and not write)
        return {"volatile": hints.volatile or hints.cache in ("cv", "wt"), "extra": ", nontemporal" * streams}

    def sync_scope(self, scope: str) -> str:
        return _SCOPES[scope]

    # Async copies

    def copy_wave(self, b: Builder, load: WaveLoad, hints: Hints) -> None:
        """A masked lane takes part too: it reads past the end of its buffer, or from a constant."""
        size, cache = b.i32(size_of(load.other)), b.i32(self.gpu.load_bits.get(hints.cache, 0))
        shared = self.shared_pointer(b, load.shared, size_of(load.other), write=True)
        if load.base and all(value.const == 0 for value in load.other):
            resource, offset = (
                buffers.descriptor(b, load.base, 64),
                buffers.checked(b, load.source, load.mask),
            )
            operands = [resource, shared, size, offset, b.i32(0), b.i32(0), cache]
            b.call("llvm.amdgcn.raw.ptr.buffer.load.lds", operands, attributes=_IS_A_COPY)
            return
        address = load.address(b)
        if load.mask:
            address = b.select(load.mask, address, _constant(b, load.other))
        operands = [b.pointer(address, 1), shared, size, b.i32(0), cache]
        b.call("llvm.amdgcn.global.load.lds", operands, attributes=_IS_A_COPY)

    def copy_async(
        self, b: Builder, shared: Reg, address: Reg, other: Sequence[Reg], mask: Reg | None, hints: Hints
    ) -> None:
        """What a wave cannot load directly goes through registers at once."""
        self.store_shared(b, shared, self.load_global(b, address, other, mask, hints))

    def stand_in_for_loads(self, b: Builder, count: int) -> None:
        """Later waits count loads that were not issued, so nothing may be left in flight for them."""
        self.wait_for_groups(b, 0)

    def commit_copies(self, b: Builder) -> None:
        """The hardware has no groups."""

    def wait_for_groups(self, b: Builder, pending: int) -> None:
        self.wait_for_loads(b, 0)

    def wait_for_loads(self, b: Builder, pending: int) -> None:
        if self._loads_directly:
            self._wait(b, loads=pending)

    def _wait(self, b: Builder, loads: int = 63, shared: int = 15) -> None:
        """CDNA's `s_waitcnt`: vmcnt in bits 0 to 3, 14 and 15, expcnt in 4 to 6, and lgkmcnt in 8 to 11."""
        b.call("llvm.amdgcn.s.waitcnt", [b.i32(loads & 15 | loads >> 4 << 14 | 7 << 4 | shared << 8)])

    # Arithmetic

    def multiply_matrices(
        self,
        b: Builder,
        instruction: MatrixInstruction,
        left: Sequence[Reg],
        right: Sequence[Reg],
        total: Sequence[Reg],
    ) -> list[Reg]:
        return matrices.multiply(b, instruction, left, right, total)

    def native_float(self, b: Builder, name: str, args: Sequence[Reg]) -> Reg | None:
        return floats.function(b, name, args)

    def native_conversion(
        self, b: Builder, values: Sequence[Reg], source: str, destination: str, rounding: str
    ) -> list[Reg] | None:
        return floats.conversion(b, self.gpu, values, source, destination, rounding)

    # Messages

    def inline_assembly(
        self,
        cx: Context,
        text: str,
        constraints: str,
        args: Sequence[Reg],
        results: Sequence[str],
        pure: bool,
    ) -> Sequence[Reg]:
        """Triton writes PTX itself, for tf32x3. What only computes on registers can be emulated here too."""
        from workbench.emulator.ptx.inline import run_inline

        return run_inline(cx, text, constraints, args, results)

    def print(self, b: Builder, format_: str, args: Sequence[Reg]) -> None:
        messages.log(b, format_, args)

    def fail(self, b: Builder, message: str) -> None:
        messages.log(b, message.replace("%", "%%"), ())
        b.effect("llvm.fence release", "")
        b.call("llvm.trap")


def _or_sink(b: Builder, address: Reg, mask: Reg) -> Reg:
    """A masked lane is sent to 16 bytes that mean nothing, and so needs no branch."""
    b.program.declarations[_SINK] = (
        f"llvm.mlir.global internal @{_SINK}(dense<0> : tensor<2xi64>)"
        " {addr_space = 1 : i32, alignment = 16 : i64} : !llvm.array<2 x i64>"
    )
    return b.select(mask, address, b.cast("ptrtoint", b.address_of(_SINK, 1), "i64"))


def _constant(b: Builder, values: Sequence[Reg]) -> Reg:
    """The address of constant memory that holds these values, which repeat within 64 bits."""
    word = b.bitcast(bundle(b, [values[0]] * (8 // size_of(values[:1]))), "i64").const
    assert word is not None
    symbol = f"workbench_filler_{word:x}"
    b.program.declarations[symbol] = (
        f"llvm.mlir.global internal constant @{symbol}(dense<{signed(word, 'i64')}> : tensor<2xi64>)"
        " {addr_space = 4 : i32, alignment = 16 : i64} : !llvm.array<2 x i64>"
    )
    return b.cast("ptrtoint", b.address_of(symbol, 4), "i64")
