"""What the allocator promises beyond Triton's numbers: safety, tighter packing, explanations and limits."""

import itertools

import pytest

import workbench as wb
from tests import needs
from tests.allocation.programs import Program, allocation_of, buffer_type, module_text
from workbench.passes.memory.allocation import allocations_behind, check_fits

WIDE = "#ttg.blocked<{sizePerThread = [8, 4], threadsPerWarp = [8, 8], warpsPerCTA = [4, 1], order = [1, 0]}>"
NARROW = WIDE.replace("[8, 4]", "[1, 1]")


def function(*lines, arguments="%c: i1, %n: i32", before="", target="hip:gfx942"):
    body = "\n".join([before, f"tt.func @f({arguments}) {{", *lines, "tt.return", "}"])
    return wb.parse(module_text(body, target=target))


def converting(encoding):
    source, result = (f"tensor<256x256xi32, {each}>" for each in (encoding, NARROW))
    convert = f'%y = ttg.convert_layout %x : {source} -> {result} loc("kernel.py":7:3)'
    return function(convert, arguments=f"%x: {source}")


def allocate(name, size):
    return f"{name} = ttg.local_alloc : () -> {buffer_type(size)}"


def use(name, size):
    return f"ttg.local_dealloc {name} : {buffer_type(size)}"


def steps(trace, rule):
    return [step for step in trace.steps if step.rule == rule]


class Execution:
    """Runs a program, with each loop three times round. It knows nothing of lifetimes or aliases.

    Each buffer writes its name to its bytes, and each use checks that the name is still there.
    """

    def __init__(self, trace, condition, backwards):
        self.sizes = {step.ops[0].id: step.facts["bytes"] for step in steps(trace, "buffer")}
        self.condition, self.backwards = condition, backwards
        self.names, self.writes = {}, []
        for _ in self.run(trace.module.graph.functions[-1].body):
            pass

    def span(self, op):
        return op.attr("allocation.offset"), op.attr("allocation.offset") + self.sizes[op.id]

    def check(self, buffer):
        low, high = self.span(buffer)
        last = next(op for op in reversed(self.writes) if self.span(op)[0] < high and low < self.span(op)[1])
        assert last is buffer, f"{last} overwrote {buffer}"

    def run(self, block, arguments=()):
        """Pauses after each op, so that partitions can take turns. Returns what the block yields."""
        self.names |= zip(block.arguments, arguments, strict=False)
        for op in block.ops:
            operands = [self.names.get(value) for value in op.operands]
            if op.id in self.sizes:
                self.writes.append(op)
            results = operands
            if op.name == "ttg.local_alloc":
                results = [op]
            elif op.name == "ttg.local_dealloc":
                self.check(operands[0])
            elif op.name == "scf.if":
                results = yield from self.run(op.regions[self.condition][0])
            elif op.name == "scf.for":
                results = operands[3:]
                for _ in range(3):
                    results = yield from self.run(op.body, [None, *results])
            elif op.name == "ttg.warp_specialize":
                regions = [op.regions[0], *op.regions[1][0].terminator.regions][
                    :: -1 if self.backwards else 1
                ]
                yield from itertools.zip_longest(*(self.run(region[0], operands) for region in regions))
            self.names |= zip(op.results, results, strict=False)
            yield
        return operands


@pytest.mark.parametrize("pack", ["triton", "tight"])
def test_no_two_live_buffers_overlap(pack):
    for seed in range(120):
        trace = wb.parse(Program(seed, length=18).text).run(f"allocate-shared-memory=pack={pack}")
        for condition in (0, 1):
            Execution(trace, condition, backwards=condition)
        rows = [step.facts for step in steps(trace, "buffer") if step.facts["function"] == "f"]
        assert all(row["offset"] % row["alignment"] == 0 for row in rows)
        for first, second in itertools.combinations(rows, 2):
            (start, end), (other_start, other_end) = first["lifetime"], second["lifetime"]
            if start < other_end and other_start < end:
                low, high = sorted((first, second), key=lambda row: row["offset"])
                assert low["offset"] + low["bytes"] <= high["offset"]


def test_tight_packing_lies_between_the_peak_and_tritons_total():
    gains = 0
    for seed in range(60):
        trace = wb.parse(Program(seed).text).run("allocate-shared-memory=pack=tight")
        facts = steps(trace, "function-total")[-1].facts
        assert facts["peak_live"] <= facts["total"] == facts["tight_total"] <= facts["triton_total"]
        gains += facts["tight_total"] < facts["triton_total"]
    assert gains > 10


def test_a_buffer_carried_round_a_loop_outlives_the_bodys_first_op():
    """Triton starts the carried buffer's life after the branch, and lets %inner overwrite it."""
    module = function(
        allocate("%first", 16),
        f"scf.for %i = %n to %n step %n iter_args(%old = %first) -> ({buffer_type(16)}) : i32 {{",
        *("scf.if %c {", allocate("%inner", 16), use("%inner", 16), "}"),
        *(use("%old", 16), allocate("%new", 16), f"scf.yield %new : {buffer_type(16)}", "}"),
    )
    for pack in ("triton", "tight"):
        Execution(module.run(f"allocate-shared-memory=pack={pack}"), condition=0, backwards=False)


def test_a_buffer_lives_through_a_loop_of_blocks():
    module = function(
        *(allocate("%kept", 64), "cf.br ^head", "^head:", use("%kept", 64), "cf.cond_br %c, ^body, ^exit"),
        *("^body:", allocate("%inner", 64), "cf.br ^head", "^exit:", allocate("%after", 64)),
    )
    assert allocation_of(str(module.run("allocate-shared-memory").module)) == ([0, 64, 0], 128)


def test_a_select_may_name_either_buffer():
    select = f"%either = arith.select %c, %a, %b : {buffer_type(64)}"
    module = function(allocate("%a", 64), allocate("%b", 64), select, allocate("%d", 64), use("%either", 64))
    assert allocation_of(str(module.run("allocate-shared-memory").module)) == ([0, 64, 128], 192)
    behind = allocations_behind(module.graph.functions[0])
    assert [op.result.name for op in behind[module.graph.ops("arith.select")[0].result]] == ["a", "b"]


def test_a_call_keeps_its_callees_alignment():
    aligned = f"%b = ttg.local_alloc {{alignment = 1024 : i32}} : () -> {buffer_type(16)}"
    callee = f"tt.func private @g() {{\n{aligned}\ntt.return\n}}"
    module = function(allocate("%a", 128), "tt.call @g() : () -> ()", use("%a", 128), before=callee)
    assert allocation_of(str(module.run("allocate-shared-memory").module))[0] == [0, 0, 1024]


def test_a_mask_takes_a_byte_an_element():
    module = function(allocate("%mask", 64).replace("xi8", "xi1"))
    trace = module.run("allocate-shared-memory")
    assert allocation_of(str(trace.module))[1] == 64
    assert steps(trace, "function-total")[0].facts["triton_total"] is None


def test_each_number_of_a_conversion_is_a_step():
    trace = converting(WIDE).run("allocate-shared-memory")
    decisions = {step.rule: step.decision for step in trace.steps}
    assert decisions["conversion"] == "needs shared memory"
    assert decisions["repetition-shape"] == "256x32"
    assert decisions["vector-lengths"] == "in 4, out 1"
    assert decisions["swizzled-repetitions"] == "2 round trips"
    assert "256x36 x 4 bytes" in steps(trace, "padded-size")[0].why
    [row] = trace.table("buffer").to_dict("records")
    assert (row["op"], row["source"], row["offset"]) == ("ttg.convert_layout", "kernel.py:7", 0)
    assert (row["bytes"], row["swizzled_bytes"], row["padded_bytes"]) == (131072, 131072, 36864)
    assert row["triton_total"] == row["tight_total"] == row["peak_live"] == 131072
    assert "with the padded scheme" in steps(trace, "over-limit")[0].why


def test_over_the_limit_the_trace_stays_and_compiling_is_refused():
    module = wb.load(needs.CASES / "reports" / "shared_memory_overflow.mlir")
    trace = module.run("allocate-shared-memory")
    [step] = steps(trace, "over-limit")
    assert (step.facts["total"], step.facts["limit"], step.facts["excess"]) == (131072, 65536, 65536)
    assert [op.name for op in step.ops] == ["ttg.local_alloc"]
    with pytest.raises(
        wb.Error, match=r"131,072 bytes of shared memory \(LDS\), 65,536 more than"
    ) as refusal:
        wb.compile(module, "hip:gfx942")
    assert steps(refusal.value.trace, "over-limit")
    assert "reports.py:24" in str(refusal.value) and "hip:gfx950" in str(refusal.value)
    check_fits(trace.module.graph, "hip:gfx950")
    assert not steps(module.run("allocate-shared-memory=target=hip:gfx950"), "over-limit")


def test_advice_counts_the_stages_that_fit():
    stages = allocate("%a", 32768).replace("32768x", "4x32768x")
    trace = function(stages).run("allocate-shared-memory")
    assert "2 stages fewer" in steps(trace, "over-limit")[0].why


def test_running_again_replaces_old_offsets():
    once = wb.example("matmul_sm80").run("allocate-shared-memory").module
    assert not once.run("allocate-shared-memory").passes[0].changed
    stale = function("%x = arith.addi %n, %n {allocation.offset = 64 : i32} : i32")
    assert allocation_of(str(stale.run("allocate-shared-memory").module)) == ([], 0)


def test_thousands_of_buffers_are_placed():
    lines = [allocate("%v0", 128)]
    for number in range(1, 3000):
        lines += [allocate(f"%v{number}", 128), use(f"%v{number - 1}", 128)]
    assert allocation_of(str(function(*lines).run("allocate-shared-memory=pack=tight").module))[1] == 256


@pytest.mark.parametrize(
    ("module", "options", "message"),
    [
        (lambda: function("tt.call @f(%c, %n) : (i1, i32) -> ()"), "", "calls itself"),
        (function, "=pack=loose", "is triton or tight"),
        (function, "=target=cuda:7", "'cuda:7' is not known"),
        (lambda: converting("#gluon.auto_encoding"), "", "run resolve-auto-encodings"),
        (lambda: wb.example("softmax_ttir"), "", "run assign-layouts"),
    ],
)
def test_what_cannot_be_allocated_is_named(module, options, message):
    with pytest.raises(wb.Error, match=message):
        module().run(f"allocate-shared-memory{options}")
