"""The search, on histories whose passes do what each test needs."""

import numpy as np
import pytest

import workbench as wb
from tests.diagnose.made_up import COPY, FLOATS, POINTERS, arrays, history_of, with_ops
from workbench.dumps.history import History

TRIPLES = COPY.replace("2.000000e+00", "3.000000e+00")
OUT_OF_BOUNDS = COPY.replace("end = 256 : i32, start = 0", "end = 257 : i32, start = 1")
UNRUNNABLE = with_ops(COPY, '"nvws.unheard_of"() : () -> ()')
READ_BACKWARDS = (
    "%top = arith.constant dense<255> : tensor<256xi32>",
    "%j = arith.subi %top, %i : tensor<256xi32>",
    f"%back = tt.addptr %outs, %j : {POINTERS}, tensor<256xi32>",
    f"%u = tt.load %back : {POINTERS}",
    f"tt.store %from, %u : {POINTERS}",
)
RACES, ORDERED = with_ops(COPY, *READ_BACKWARDS), with_ops(COPY, "gpu.barrier", *READ_BACKWARDS)


def bisect(first, **results):
    return history_of(first, **results).bisect(1, *arrays())


@pytest.mark.parametrize("guilty", [0, 4, 11])
def test_the_pass_is_found_in_few_runs(guilty):
    found = bisect(COPY, **{f"p{number}": TRIPLES if number >= guilty else COPY for number in range(12)})
    assert (found.culprit, found.suspects, found.fault) == (f"p{guilty}", [f"p{guilty}"], None)
    assert found.difference == ("out", (0,), 2, 3, 256, ("scale.py", 4, 1))
    assert "scale.py:4:1: out[0] is 3.0, not 2.0" in repr(found)
    table = found.table()
    assert len(table) <= 6
    assert list(table["outcome"] == "differs") == list(table["pass number"] > guilty)


def test_a_right_kernel_blames_nothing():
    found = bisect(COPY, a=COPY, b=COPY)
    assert (found.culprit, found.fault, found.difference) == (None, None, None)
    assert "lowering was not checked" in found.verdict


@pytest.mark.parametrize("passing", [OUT_OF_BOUNDS, with_ops(COPY, f"tt.store %from, %w : {POINTERS}")])
def test_what_a_later_pass_mends_is_not_blamed(passing):
    assert bisect(COPY, a=passing, b=passing, c=COPY).culprit is None
    assert bisect(COPY, a=passing, b=passing, c=passing, d=passing, e=COPY, f=TRIPLES).culprit == "f"


def test_a_fault_that_changes_its_look_is_laid_where_it_began():
    found = bisect(COPY, a=COPY, b=TRIPLES, c=TRIPLES, d=OUT_OF_BOUNDS, e=OUT_OF_BOUNDS)
    assert (found.culprit, found.fault) == ("b", None)


def test_snapshots_that_cannot_run_leave_a_range():
    found = bisect(COPY, a=COPY, b=UNRUNNABLE, c=UNRUNNABLE, d=TRIPLES, e=TRIPLES)
    assert (found.suspects, found.culprit) == (["b", "c", "d"], "d")
    assert found.verdict.startswith("One of `b`, `c` and `d` breaks scale")
    assert bisect(COPY, a=UNRUNNABLE, b=UNRUNNABLE, c=COPY, d=TRIPLES).suspects == ["d"]


def test_the_first_snapshot_that_is_clean_is_the_reference():
    assert bisect(UNRUNNABLE, a=COPY, b=TRIPLES).culprit == "b"
    assert bisect(OUT_OF_BOUNDS, a=COPY, b=TRIPLES).culprit == "b"
    assert "after `a`" in bisect(UNRUNNABLE, a=COPY, b=COPY).verdict
    with pytest.raises(wb.Error, match=r"nvws\.unheard_of"):
        bisect(UNRUNNABLE, a=UNRUNNABLE)


def test_a_race_of_the_kernels_own_blames_no_pass_and_hides_none():
    found = bisect(RACES, a=RACES, b=RACES)
    assert found.culprit is None and "itself has a race" in found.verdict and "in a race" in str(found.fault)
    assert bisect(RACES, a=RACES, b=RACES.replace("2.0", "3.0"), c=RACES.replace("2.0", "3.0")).culprit == "b"


def test_a_race_that_only_comes_to_light_is_the_kernels_own():
    hidden = RACES.replace("%outs, %j", "%outs, %i")
    x, out = np.ones(256, np.float32), np.zeros(256, np.float32)
    found = history_of(hidden, a=hidden, b=RACES).bisect(1, x, out)
    assert [outcome.kind for outcome in found.outcomes] == ["right", "right", "races"]
    assert found.culprit is None and "itself has a race" in found.verdict


def test_a_pass_that_drops_a_barrier_is_blamed_for_the_race():
    found = bisect(ORDERED, a=ORDERED, b=RACES, c=RACES)
    assert found.culprit == "b" and "in a race" in str(found.fault)


def test_a_loop_that_never_ends_is_stopped():
    forever = with_ops(
        COPY, "%yes = arith.constant true", "scf.while : () -> () { scf.condition(%yes) } do { scf.yield }"
    )
    found = history_of(COPY, a=COPY, b=forever).bisect(1, *arrays(), timeout=3)
    assert found.culprit == "b" and "does not end within 3 s" in str(found.fault)


def test_of_several_stores_the_one_that_wrote_the_element_is_named():
    def with_tail(text):
        return with_ops(
            text,
            "%half = arith.constant dense<128> : tensor<256xi32>",
            "%late = arith.cmpi sge, %i, %half : tensor<256xi32>",
            f'tt.store %to, %v, %late : {POINTERS} loc("scale.py":9:1)',
        )

    assert bisect(with_tail(COPY), a=with_tail(TRIPLES)).difference.source.line == 4
    assert bisect(with_tail(COPY), a=COPY).difference[1::4] == ((128,), ("scale.py", 9, 1))


def test_arrays_stay_as_they_were_and_may_be_one(tmp_path):
    mapped = np.memmap(tmp_path / "array", np.float32, "w+", shape=256)
    for array in (np.ones(256, np.float32), mapped):
        array[:] = 1.5
        found = history_of(COPY, a=COPY, b=TRIPLES).bisect(1, array, array)
        assert found.culprit == "b" and found.difference[2:4] == (3, 4.5)
        assert (array == 1.5).all()


def test_what_a_kernel_prints_is_not_repeated(capfd):
    printing = with_ops(COPY, 'tt.print "hello" {hex = false, isSigned = array<i32>}')
    wb.compile(wb.parse(printing), "cpu")[1](*arrays())
    assert "hello" in capfd.readouterr().out
    assert bisect(printing, a=printing).culprit is None
    assert "hello" not in capfd.readouterr().out


@pytest.mark.parametrize(
    ("grid", "arguments", "options", "message"),
    [
        (1, arrays()[:1], {}, "takes 2 arguments"),
        (1, (np.zeros(256), arrays()[1]), {}, r"argument 1 \(x\) must be an array of float32"),
        ("all", arrays(), {}, "the grid must be"),
        (1, arrays(), {"timeout": -1}, "timeout must be"),
        (1, arrays(), {"corse": 2}, "no option 'corse'"),
    ],
)
def test_a_mistake_in_the_launch_is_raised(grid, arguments, options, message):
    with pytest.raises(wb.Error, match=message):
        history_of(COPY, a=TRIPLES).bisect(grid, *arguments, **options)


def test_a_log_of_several_kernels_is_refused():
    both = History([*history_of(COPY, a=COPY).passes, *history_of(COPY, a=COPY).passes])
    with pytest.raises(wb.Error, match=r"2 compilations: bisect one of its \.kernels"):
        both.bisect(1, *arrays())


def summing(*before):
    """The kernel stores the sum of `%v`, as these ops leave it in `%s`."""
    reduction = (
        '%sum = "tt.reduce"(%s) <{axis = 0 : i32}> ({ ^bb0(%p: f32, %q: f32): %r = arith.addf %p, %q : f32',
        f"tt.reduce.return %r : f32 }}) : ({FLOATS}) -> f32",
        "tt.store %out, %sum : !tt.ptr<f32>",
    )
    return with_ops(COPY.replace("tt.store", "//"), *before, *reduction)


def test_a_sum_that_cancels_may_be_reordered_but_may_not_lose_a_term():
    plain = summing(f"%s = arith.addf %v, %v : {FLOATS}")
    backwards = [*READ_BACKWARDS[:2], READ_BACKWARDS[2].replace("%outs", "%xs"), READ_BACKWARDS[3]]
    reordered = summing(*backwards, f"%s = arith.addf %u, %v : {FLOATS}")
    lossy = plain.replace("end = 256 : i32, start = 0", "end = 257 : i32, start = 1")
    x, out = np.random.default_rng(0).normal(size=257).astype(np.float32), np.zeros(1, np.float32)
    x[:256] -= x[:256].mean()
    x[256] = x[0] + 0.01
    sums = []
    for text in (plain, reordered):
        wb.compile(wb.parse(text), "cpu")[1](x, out)
        sums.append(out[0])
    assert abs(sums[0] - sums[1]) > 0.01 * abs(sums[0])
    assert history_of(plain, a=reordered).bisect(1, x, out).culprit is None
    assert history_of(plain, a=reordered, b=lossy).bisect(1, x, out).culprit == "b"


def test_a_small_error_and_a_nan_are_not_taken_for_rounding():
    x, out = np.random.default_rng(0).normal(size=(2, 256)).astype(np.float32)
    for factor in ("2.001000e+00", "0x7FC00000"):
        assert history_of(COPY, a=COPY.replace("2.000000e+00", factor)).bisect(1, x, out).culprit == "a"
    x[3] = np.nan
    assert history_of(COPY, a=COPY.replace("2.000000e+00", "2.0000003")).bisect(1, x, out).culprit is None
