"""PTX that is malformed or unknown gets its line and its cause, before anything runs."""

import random
import re

import numpy as np
import pytest

import workbench as wb
from support.kernels import CASES
from tests.ptx.test_kernels import folder_of
from workbench.emulator.ptx.kernel import PtxKernel
from workbench.hardware import find_gpu
from workbench.runtime.cuda import CudaKernel
from workbench.signature import Parameter, Signature

SIGNATURE = Signature("k", (Parameter("out", "pointer", "i32", ("i64",), written=True),), 1, 32, 64)
START = """.extern .shared .align 16 .b8 memory[];
.visible .entry k(.param .u64 out) { .reg .b32 %r<9>; .reg .b64 %rd<4>; .reg .pred %p<3>;
ld.param.u64 %rd0, [out]; mov.u32 %r0, %tid.x; mad.wide.u32 %rd1, %r0, 4, %rd0;
"""
#: The header of a saved kernel takes a line.
BODY_LINE = START.count("\n") + 2


def kernel(body, functions=""):
    return wb.emulate(
        CudaKernel(f"{START}{body}\nst.global.b32 [%rd1], %r1; }}\n{functions}", SIGNATURE, "cuda:90", "k")
    )


def run(body, functions=""):
    kernel(body, functions)[1](out := np.zeros(32, np.int32))
    return out


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("tex.1d.v4.f32.s32 %r1, [%r0];", "'tex.1d.v4.f32.s32' is not a PTX instruction"),
        ("add.s33 %r1, %r0, 1;", "'add.s33' is not a PTX instruction"),
        ("cp.async.bulk.tensor.3d.shared::cta.global.im2col [%r0], [%rd0, {%r0}];", "the modifier .im2col"),
        ("tcgen05.alloc.cta_group::2.sync.aligned.b32 [%r0], 32;", "the modifier .cta_group::2"),
        ("mapa.shared::cluster.u32 %r1, %r0, 1;", "'mapa.shared::cluster.u32' is not a PTX instruction"),
        ("add.s32 %r1, %r0;", "takes 3 operand.s., not 2"),
        ("add.s32 %r1, %r9, 1;", "uses %r9, which is not a declared register"),
        ("add.s32 %r1 %r0, 1;", "expected ',' or ';', not '%r0'"),
        ("add.s32 4, %r0, 1;", "needs a register for its result"),
        ("ld.global.b32 %r1, %rd0;", "needs an address in brackets"),
        ("ld.global.v2.b32 {%r1}, [%rd0];", "needs 2 register"),
        ("ld.param.b64 %rd2, [out+4];", "an offset that lies inside"),
        ("@%r0 mov.b32 %r1, 1;", "a guard that is not a predicate"),
        ("bra nowhere;", "needs a label of its function"),
        ("a: a:", "a is defined twice"),
        ("call missing;", "calls missing, which the module does not define"),
        ("call k, (out);", "recursively"),
        (".reg .b31 x;", "cannot read the directive"),
        (".local .b8 x[999999999];", "too large"),
        ("mov.b32 %r1, {{{{{{%r0}}}}}};", "nested"),
        ("{" * 200, "nested over 100"),
        ("%r1 = 4", "expected an instruction"),
    ],
)
def test_a_mistake_is_placed_and_named(body, cause):
    with pytest.raises(wb.Error, match=cause) as caught:
        kernel(body)
    assert caught.value.line == BODY_LINE


@pytest.mark.parametrize("cores", [1, 2])
@pytest.mark.parametrize("order", ["release", "relaxed"])
def test_the_barrier_of_a_cluster_orders_its_ctas(order, cores):
    """Each CTA stores its rank, and then takes that of the next. Only a barrier that releases lets it."""
    meet = f"barrier.cluster.arrive.{order}; barrier.cluster.wait;"
    body = f"""mov.u32 %r2, %cluster_ctarank; mov.u32 %r3, %clusterid.x; mad.wide.u32 %rd1, %r3, 512, %rd1;
    mad.wide.u32 %rd2, %r2, 128, %rd1; st.global.b32 [%rd2], %r2; {meet}
    add.u32 %r2, %r2, 1; rem.u32 %r2, %r2, %cluster_nctarank; mad.wide.u32 %rd3, %r2, 128, %rd1;
    ld.global.b32 %r1, [%rd3]; {meet} st.global.b32 [%rd2], %r1; }}"""
    text, out = START.replace("out)", "out) .reqnctapercluster 2, 2") + body, np.full((3, 4, 32), 9, np.int32)
    launch = wb.emulate(CudaKernel(text, SIGNATURE, "cuda:90", "k"))[3]
    if order == "relaxed":
        with pytest.raises(wb.Error, match="in a race with"):
            launch(out, cores=cores)
    else:
        launch(out, cores=cores)
        assert (out == np.array([1, 2, 3, 0])[:, None]).all()


def test_a_tree_of_calls_is_refused():
    functions = [f".func f{n} {{ call f{n + 1}; call f{n + 1}; }}" for n in range(40)]
    with pytest.raises(wb.Error, match="limit of"):
        kernel("call f0;", "\n".join([*functions, ".func f40 { ret; }"]))


def test_lanes_that_part_in_a_loop_meet_again():
    body = """mov.b32 %r1, 0; mov.b32 %r2, %r0;
    top: setp.eq.u32 %p0, %r2, 0; @%p0 bra done; add.s32 %r1, %r1, %r2; sub.s32 %r2, %r2, 1; bra top;
    done: shfl.sync.bfly.b32 %r1, %r1, 1, 31, -1;"""
    assert run(body).tolist() == [(lane ^ 1) * ((lane ^ 1) + 1) // 2 for lane in range(32)]


def test_calls_switches_scopes_and_local_memory():
    twice = """.func (.param .b32 r) twice(.param .align 4 .b8 x[8]) { .reg .b32 %r<2>; .local .b32 own[2];
    ld.param.b32 %r0, [x+4]; st.local.b32 [own+4], %r0; ld.local.b32 %r1, [own+4]; add.s32 %r1, %r1, %r0;
    st.param.b32 [r], %r1; ret; }"""
    body = """table: .branchtargets even, odd; and.b32 %r2, %r0, 1; brx.idx %r2, table;
    even: { .param .b8 a[8]; .param .b32 b; st.param.b32 [a+4], %r0;
    call (b), twice, (a); ld.param.b32 %r1, [b]; }
    bra done; odd: { .reg .b32 %r0; mov.b32 %r0, 010; mov.b32 %r1, %r0; } done:"""
    assert run(body, twice).tolist() == [8 if lane % 2 else 2 * lane for lane in range(32)]


def test_a_wait_that_nothing_ends_is_a_deadlock():
    body = """setp.eq.u32 %p0, %r0, 0; @%p0 mbarrier.init.shared.b64 [memory], 1; bar.sync 0;
    again: mbarrier.try_wait.parity.shared.b64 %p1, [memory], 0; @!%p1 bra again;"""
    with pytest.raises(wb.Error, match=r"(?s)'mbarrier.try_wait.* a deadlock.*lacks 1 of 1 arrival"):
        run(body)


def test_a_trap_is_a_fault():
    with pytest.raises(wb.Error, match=r"'trap' stops the kernel, in program \(0, 0, 0\), thread 7"):
        run("setp.eq.u32 %p0, %r0, 7; @%p0 trap;")


TOKEN = re.compile(r"[\w$%]+|\S")


def mutated(text, rng):
    start, end = text.index(".entry"), text.rindex("ret;")
    tokens = list(TOKEN.finditer(text, start, end))
    for token in sorted(rng.sample(tokens, rng.choice([1, 1, 1, 3])), key=lambda each: -each.start()):
        similar = [
            each[0] for each in rng.sample(tokens, 60) if each[0][0].isalnum() == token[0][0].isalnum()
        ]
        alike = [
            each[0] for each in tokens if each[0][:2].strip("0123456789") == token[0][:2].strip("0123456789")
        ]
        new = rng.choice(
            [
                *rng.choices(alike, k=16),
                *similar[:6],
                "",
                "-1",
                "4294967296",
                "{}",
                "_",
                "é",
                "\0",
                token[0] * 2,
            ]
        )
        text = text[: token.start()] + new + text[token.end() :]
    return text


@pytest.mark.parametrize(
    ("name", "gpu"),
    [
        ("locked_sum", "sm90"),
        ("noinline_call", "sm90"),
        ("matmul_descriptor", "sm90"),
        ("scaled_dot", "sm100"),
    ],
)
def test_mutated_ptx_is_translated_or_refused_with_a_place(name, gpu, rounds=25):
    folder, rng, refused = folder_of(name, gpu=gpu), random.Random(name), 0
    signature, text = wb.emulate(folder).signature, (folder / f"{CASES[name].function}.ptx").read_text()
    text = re.sub(r"//.*|\.loc.*", "", text)
    for _ in range(rounds):
        try:
            PtxKernel(mutated(text, rng), "mutant.ptx", find_gpu("cuda:90"), signature).launcher()
        except wb.Error as error:
            assert error.file == "mutant.ptx" and "LLVM" not in error.cause and "MLIR" not in error.cause, (
                error
            )
            refused += 1
    assert 0 < refused < rounds
