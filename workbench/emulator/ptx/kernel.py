"""Translates a kernel's PTX to a coroutine."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property
from itertools import count
from typing import NoReturn

from workbench.emulator.core import FIRST_TAG, SCRATCH_TAG, has_tag
from workbench.emulator.coroutine import Coroutine
from workbench.emulator.launch import Launcher
from workbench.emulator.plan import Care, Plan, Site
from workbench.emulator.primitives import Emulated
from workbench.emulator.ptx.code import Symbol, site_of
from workbench.emulator.ptx.execution import Execution
from workbench.emulator.ptx.flow import Emission, Flow
from workbench.emulator.ptx.forms import WRITES, Effect
from workbench.emulator.ptx.inlining import Inliner, Parameter, parameter_for
from workbench.emulator.ptx.origins import tags_of
from workbench.emulator.ptx.reader import read_module
from workbench.emulator.ptx.syntax import Function, Instruction, Vector
from workbench.emulator.run import Build, to_llvm
from workbench.errors import Error, Place
from workbench.hardware import Gpu
from workbench.passes.lowering.builder import Builder
from workbench.passes.lowering.code import WIDTHS, Program, Reg
from workbench.signature import TENSOR_MAP_BYTES, Signature

#: Triton's kernels end with the addresses of their global scratch and of a profiler's, used or not.
_MOST_UNUSED_PARAMETERS = 2
_MOST_LOCAL_BYTES, _MOST_CTAS = 512 << 10, 16


class _Thread(Coroutine):
    x: Execution

    @cached_property
    def _sites(self) -> Callable[[Site], int]:
        return cache(self.plan.add_site)

    def locate(self, operand: str) -> int:
        return self._sites(site_of(self.x.instruction))


class _Target(Emulated):
    thread_type = _Thread

    def finish(self, llvm: str, signature: Signature) -> NoReturn:
        raise NotImplementedError("no module is compiled for it")


class PtxKernel:
    """Once it has been made, every instruction is known. `signature` says what the launch passes.

    `cluster` is the shape that the launch gives each cluster, unless the PTX requires one.
    """

    def __init__(
        self,
        text: str,
        file: str,
        gpu: Gpu,
        signature: Signature,
        sources: Mapping[int, Place] | None = None,
        cluster: Sequence[int] = (),
    ) -> None:
        functions = read_module(text, file, sources)
        self._gpu, self._entry = gpu, _entry_of(functions, file)
        _check_parameters(self._entry, signature)
        if not 0 < signature.threads <= gpu.threads_per_block or signature.warp_size != gpu.warp_size:
            raise Error(f"{gpu.name} has no block of {signature.threads:,} threads", self._entry.place)
        x, y, z = (*(self._entry.directives.get("reqnctapercluster") or cluster), 1, 1, 1)[:3]
        self.cluster = x, y, z
        if min(self.cluster) < 1 or x * y * z > _MOST_CTAS:
            raise Error(f"a cluster has 1 to {_MOST_CTAS} CTAs, not {x}x{y}x{z}", self._entry.place)
        maps = (Symbol("param", address) for address in count(0, TENSOR_MAP_BYTES))
        self._parameters = [
            next(maps) if each.size == TENSOR_MAP_BYTES else parameter_for(each)
            for each in self._entry.parameters
        ]
        self._code = Inliner(functions, self._entry, self._parameters)
        if self._code.sizes["local"] > _MOST_LOCAL_BYTES:
            raise Error(
                f"a thread has at most {_MOST_LOCAL_BYTES:,} bytes of local memory", self._entry.place
            )
        self._flow = Flow(self._code.blocks, [])
        self.signature = signature._replace(shared_bytes=signature.shared_bytes + self._code.sizes["shared"])

    def launcher(self) -> Launcher:
        return Launcher(self._build(Care.USUAL), self._build)

    def _build(self, care: Care) -> Build:
        plan = Plan(care=care, variables=bytes(self._code.initial), tags_pointers=False, may_overflow=True)
        plan.sites_are_instructions, plan.cluster = True, self.cluster
        plan.local_bytes, program = self._code.sizes["local"], Program()
        _Target(self._gpu, plan).define_kernel(program, self.signature, self._emit)
        return Build(to_llvm(program.lines(), self._entry.name), self.signature, plan)

    def _emit(self, b: Builder, arguments: list[Reg]) -> None:
        assert isinstance(b, _Thread)
        x = b.x = Execution(b, b.context.target)
        x.instruction = Instruction(self._entry.name, (), None, self._entry.scope, self._entry.place, None)
        opcodes = {step.opcode for block in self._code.blocks for step in block.steps}
        x.has_windows = any(op.name == "cvta" and op.has("shared", "shared::cta", "local") for op in opcodes)
        for parameter, value in zip(self._parameters, arguments, strict=False):
            if isinstance(parameter, Parameter):
                x.write(Vector(parameter.bytes), b.resize(value, "i8") if value.type == "i1" else value)
        Emission(self._flow, x, b.plan.is_careful).emit()
        pointers = {arguments[at]: tag for at, tag in _tags_of(self.signature).items() if has_tag(tag)}
        tags, by_site = tags_of([address for _, address, _ in x.accesses], pointers), defaultdict(set)
        for site, address, effect in x.accesses:
            by_site[site].add(tags.get(address, 0))
            b.plan.has_atomics |= bool(effect & Effect.ATOMIC)
            b.plan.written_tags.update([tags.get(address, 0)] * (effect in WRITES))
        b.plan.tags = {site: own.pop() for site, own in by_site.items() if len(own) == 1}
        b.plan.makes_pointers = 0 in b.plan.written_tags


def _tags_of(signature: Signature) -> dict[int, int]:
    tags, at, tag = (
        {len(signature.registers) - 1: SCRATCH_TAG} if signature.scratch_bytes else {},
        0,
        FIRST_TAG,
    )
    for parameter in signature.parameters:
        if parameter.kind not in ("scalar", "derived"):
            tags[at], tag = 0 if parameter.tensor_map else tag, tag + 1
        at += len(parameter.received)
    return tags


def _entry_of(functions: Mapping[str, Function], file: str) -> Function:
    entries = [function for function in functions.values() if function.is_entry]
    if len(entries) != 1:
        raise Error(f"the PTX must have one kernel (.entry), not {len(entries)}", Place(file))
    return entries[0]


def _check_parameters(entry: Function, signature: Signature) -> None:
    sizes = [
        TENSOR_MAP_BYTES if parameter.tensor_map else -(-WIDTHS[type_] // 8)
        for parameter in signature.parameters
        for type_ in parameter.received
    ] + [8] * bool(signature.scratch_bytes)
    own = [each.size for each in entry.parameters]
    if own not in [sizes + [8] * unused for unused in range(_MOST_UNUSED_PARAMETERS + 1)]:
        raise Error(f"its parameters have {own} bytes, but the kernel's arguments have {sizes}", entry.place)
    threads = math.prod(entry.directives.get("reqntid", [signature.threads]))
    if threads != signature.threads:
        raise Error(f"it is for {threads} threads, but the kernel has {signature.threads}", entry.place)
