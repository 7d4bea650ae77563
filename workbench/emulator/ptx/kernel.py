"""Translates a kernel's PTX to a coroutine."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from functools import cache

from workbench.emulator.core import FIRST_TAG, SCRATCH_TAG, has_tag
from workbench.emulator.coroutine import Coroutine
from workbench.emulator.plan import Care, Plan, Site
from workbench.emulator.primitives import Emulated
from workbench.emulator.ptx.code import Register, site_of
from workbench.emulator.ptx.execution import Execution
from workbench.emulator.ptx.flow import Emission, Flow
from workbench.emulator.ptx.forms import Effect
from workbench.emulator.ptx.inlining import Inliner, Parameter, parameter_for
from workbench.emulator.ptx.origins import tags_of
from workbench.emulator.ptx.reader import read_module
from workbench.emulator.ptx.syntax import Function, Vector
from workbench.emulator.run import Build
from workbench.errors import Error, Place
from workbench.hardware import Gpu
from workbench.passes.lowering.code import WIDTHS, Program, Reg, to_llvm
from workbench.signature import TENSOR_MAP_BYTES, Signature

#: Triton's kernels end with the addresses of their global scratch and of a profiler's, used or not.
_MOST_UNUSED_PARAMETERS = 2
_MOST_LOCAL_BYTES = 512 << 10


class PtxKernel:
    """Once it has been made, every instruction is known. `signature` says what the launch passes."""

    def __init__(
        self, text: str, file: str, gpu: Gpu, signature: Signature, sources: Mapping[int, Place] | None = None
    ) -> None:
        functions = read_module(text, file, sources)
        self._gpu, self._entry = gpu, _entry_of(functions, file)
        _check_parameters(self._entry, signature)
        self._parameters = [
            Parameter((), Register(64)) if each.size == TENSOR_MAP_BYTES else parameter_for(each)
            for each in self._entry.parameters
        ]
        self._code = Inliner(functions, self._entry, self._parameters)
        if self._code.sizes["local"] > _MOST_LOCAL_BYTES:
            raise Error(f"a thread has at most {_MOST_LOCAL_BYTES:,} bytes of local memory", self._entry.place)
        self._flow = Flow(self._code.blocks, [])
        self.signature = signature._replace(shared_bytes=signature.shared_bytes + self._code.sizes["shared"])

    def build(self, care: Care = Care.USUAL, races: bool = True) -> Build:
        plan = Plan(races, care, variables=bytes(self._code.initial), tags_pointers=False, may_overflow=True)
        plan.local_bytes = self._code.sizes["local"]
        program, target = Program(), Emulated(self._gpu, plan)
        b = Coroutine(program, plan, self.signature, target)
        x, start = Execution(b, target), Site(self._entry.name, self._entry.place, None)
        number_of = cache(plan.add_site)
        b.locate = lambda role: number_of(site_of(x.instruction) if x.instruction else start)
        steps = [step.opcode for block in self._code.blocks for step in block.steps]
        x.has_windows = any(op.name == "cvta" and op.has("shared", "shared::cta", "local") for op in steps)
        pointers = dict(self._receive(x))
        Emission(self._flow, x, plan.is_careful).emit()
        tags = tags_of([address for _, address, _ in x.accesses], pointers)
        found: dict[int, set[int]] = {}
        for site, address, effect in x.accesses:
            found.setdefault(site, set()).add(tags.get(address, 0))
            plan.has_atomics |= effect == Effect.ATOMIC
            if effect != Effect.LOAD:
                plan.written_tags.add(tags.get(address, 0))
        plan.tags = {site: own.pop() for site, own in found.items() if len(own) == 1}
        plan.makes_pointers = 0 in plan.written_tags
        b.close()
        return Build(to_llvm(program.lines(), self._entry.name), self.signature, plan)

    def _receive(self, x: Execution) -> Iterator[tuple[Reg, int]]:
        """Fill the parameters, and give the tag of each that points to an array."""
        registers, tags = self.signature.registers, _tags_of(self.signature)
        for at, (bytes_, address) in enumerate(self._parameters):
            type_ = f"i{8 * len(bytes_) or 64}"
            value = x.thread.get_item("arguments", at, type_) if at < len(registers) else x.b.const(0, type_)
            x.write(address or Vector(bytes_), value)
            if has_tag(tags.get(at, 0)):
                yield value, tags[at]


def _tags_of(signature: Signature) -> dict[int, int]:
    tags, at, tag = {len(signature.registers) - 1: SCRATCH_TAG} if signature.scratch_bytes else {}, 0, FIRST_TAG
    for parameter in signature.parameters:
        if parameter.kind not in ("scalar", "derived"):
            tags[at], tag = 0 if parameter.tensor_map else tag, tag + 1
        at += len(parameter.received)
    return tags


def _entry_of(functions: Mapping[str, Function], file: str) -> Function:
    entries = [function for function in functions.values() if function.is_entry]
    if len(entries) != 1:
        raise Error(f"the PTX must have one kernel (.entry), not {len(entries)}", Place(file))
    if (ctas := math.prod(entries[0].directives.get("reqnctapercluster", []))) > 1:
        raise Error(f"the kernel has clusters of {ctas} CTAs, and the CPU runs only those of one", entries[0].place)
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
