"""Layouts, bank conflicts and shared memory allocation, beside Triton's C++ for the same work."""

import itertools
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from benchmarks.harness import Measurement, clock, seconds
from support.wheels import in_child

Case = tuple[list[int], list[int], list[int], list[int]]
PLAIN = "#ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>"


def cases() -> list[Case]:
    """Blocked layouts, each at two shapes. Neither side has seen the pair before."""
    return [
        ([rows, columns], [lanes, 32 // lanes], [warps, 4 // warps], [side, 128])
        for rows, columns, lanes, warps, side in itertools.product(
            (1, 2, 4), (1, 2, 4, 8), (1, 2, 4, 8, 16), (1, 2, 4), (64, 256)
        )
    ]


def blocked(sizes: list[int], lanes: list[int], warps: list[int]) -> str:
    fields = f"sizePerThread = {sizes}, threadsPerWarp = {lanes}, warpsPerCTA = {warps}, order = [1, 0]"
    return f"#ttg.blocked<{{{fields}}}>"


def chain(count: int) -> str:
    """Conversions one after the other, each while a new allocation overlaps the one before."""
    types = [f"tensor<64x64xf32, {blocked([1, 4], [4, 8], warps)}>" for warps in ([4, 1], [2, 2])]
    buffer = f"!ttg.memdesc<16x16xf32, {PLAIN}, #ttg.shared_memory, mutable>"
    lines = [f"%m0 = ttg.local_alloc : () -> {buffer}"]
    for at in range(count // 3):
        lines += [
            f"%v{at + 1} = ttg.convert_layout %v{at} : {types[at % 2]} -> {types[1 - at % 2]}",
            f"%m{at + 1} = ttg.local_alloc : () -> {buffer}",
            f"ttg.local_dealloc %m{at} : {buffer}",
        ]
    body = "\n".join([f"tt.func @f(%v0: {types[0]}) {{", *lines, "tt.return", "}"])
    return (
        f'module attributes {{"ttg.num-warps" = 4 : i32, "ttg.threads-per-warp" = 32 : i32}} {{\n{body}\n}}'
    )


def _each(work: Callable[..., Any]) -> tuple[float, list[Any]]:
    every, start = cases(), clock()
    answers = [work(*case) for case in every]
    return (clock() - start) / len(every), answers


def our_questions() -> dict[str, Any]:
    from workbench import bank_conflicts, layout

    def bases(*case: Any) -> Any:
        return layout(blocked(*case[:3]), case[3]).bases["register"]

    def ways(*case: Any) -> int:
        return bank_conflicts(layout(blocked(*case[:3]), case[3][::-1]), PLAIN, "f32").ways

    return {"Bases of a new layout": _each(bases), "Bank conflicts of a new layout": _each(ways)}


def tritons_questions() -> dict[str, Any]:
    from triton._C.libtriton import gluon_ir
    from triton.experimental.gluon.language import BlockedLayout, SwizzledSharedLayout

    module = _tritons_module('module attributes {ttg.target = "cuda:90"} { tt.func private @f() }')
    builder = gluon_ir.GluonOpBuilder(module.context, "sm90")
    builder.set_insertion_point_to_start(module.get_function("f").add_entry_block())
    shared = SwizzledSharedLayout(1, 1, 1, [1, 0])

    def bases(*case: Any) -> Any:
        return builder.to_linear_layout(BlockedLayout(*case[:3], [1, 0])._to_ir(builder), case[3]).reg_bases

    def ways(*case: Any) -> int:
        attributes = BlockedLayout(*case[:3], [1, 0])._to_ir(builder), shared._to_ir(builder)
        return builder.get_shared_bank_conflicts(*attributes, case[3][::-1], 32) + 1

    return {"Bases of a new layout": _each(bases), "Bank conflicts of a new layout": _each(ways)}


def tritons_text(case: Case) -> float:
    from triton.experimental.gluon.language import BlockedLayout

    return seconds(lambda: BlockedLayout(*case[:3], [1, 0]).format_tensor_view(case[3]), bool)


def _tritons_module(text: str) -> Any:
    from triton._C.libtriton import amd, ir, nvidia

    context = ir.context()
    for dialects in (ir, amd, nvidia):
        dialects.load_dialects(context)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "input.mlir").write_text(text)
        module = ir.parse_mlir_module(f"{folder}/input.mlir", context)
    module.context = context
    return module


def tritons_allocation(text: str) -> tuple[float, int]:
    from triton._C.libtriton import ir, nvidia

    module = _tritons_module(text)

    def run() -> int:
        manager = ir.pass_manager(module.context)
        nvidia.passes.ttgpuir.add_allocate_shared_memory_nv(manager, 90, 87)
        manager.run(module)
        return module.get_int_attr("ttg.shared")

    total = run()
    return seconds(run, lambda again: again == total), total


def rows() -> Iterator[Measurement]:
    import workbench as wb

    ours = in_child("benchmarks.layouts:our_questions")
    for work, (time, answers) in in_child("benchmarks.layouts:tritons_questions", release="3.9").items():
        assert ours[work][1] == answers, work
        yield Measurement(work, f"mean of {len(answers)}", ours[work][0], time, "Triton 3.9", target=2)

    case = ([1, 4], [4, 8], [4, 1], [256, 256])
    time = seconds(
        lambda: str(wb.layout(blocked(*case[:3]), case[3])), lambda text: text.endswith("T127:511")
    )
    peer = in_child("benchmarks.layouts:tritons_text", case, release="3.9")
    yield Measurement("A layout as text", "256x256", time, peer, "Triton 3.9", target=2)

    command = [sys.executable, "-m", "workbench", "layout", blocked(*case[:3]), "--shape", "64x64"]
    yield Measurement(
        "workbench layout", "64x64", seconds(lambda: subprocess.check_output(command), bool), limit=0.3
    )

    writer = wb.layout(blocked([1, 8], [4, 8], [4, 1]), (128, 128))
    reader = blocked([8, 1], [16, 2], [1, 4])
    time = seconds(lambda: wb.suggest_shared_layout(writer, reader, "f16"), lambda found: found.ways == 1)
    yield Measurement("Suggest a shared layout", "128x128", time, limit=0.1)

    texts = {name: wb.example_path(name).read_text() for name in ("add", "matmul_sm90", "attention")}
    for size, text in (texts | {f"{count:,} ops": chain(count) for count in (1000, 10_000)}).items():
        module = wb.parse(text, release="3.5")
        if size != "10,000 ops":  # there Triton takes minutes, and the total is that of the shorter chain
            peer, total = in_child("benchmarks.layouts:tritons_allocation", text, release="3.5")
        else:
            peer = None
        time = seconds(
            lambda module=module: module.run("allocate-shared-memory"),
            lambda trace, total=total: trace.module.graph.root.attr("ttg.shared") == total,
        )
        yield Measurement("allocate-shared-memory, with its steps", size, time, peer, "Triton 3.5.1")
