"""Bases, spellings, inferred encodings and bank conflicts, each against Triton's own."""

import re

import pytest

import workbench as wb
from tests import needs, oracle
from tests.layouts.asking import ask, case_count, type_text
from tests.layouts.sampling import Sampler
from workbench import layouts as L
from workbench.layouts import inference
from workbench.layouts.pasted import read_pasted


def random_case(sampler):
    """An encoding that Gluon can express, a shape and an element type."""
    sampler.new_machine()
    rank = sampler.choice([1, 2, 2, 2, 3, 3, 4])
    shape = sampler.shape(rank)
    match sampler.choice(["registers"] * 7 + ["swizzled", "nvmma", "tensor memory"]):
        case "registers":
            return sampler.registers(sampler.choice([shape, sampler.shape(rank)])), shape, "f32"
        case "swizzled":
            return sampler.swizzled(rank), sampler.shape(rank, low=3), "f32"
        case "nvmma":
            shared, shape = sampler.nvmma(rank), tuple(sampler.power(4, 9 if rank < 3 else 7) for _ in shape)
            if shared.transposed and rank > 2 and not shared.swizzling_byte_width:
                return random_case(sampler)  # see test_unswizzled_transposed_boxes_fill_their_buffer
            return shared, shape, f"i{shared.element_bit_width}"
    memory = sampler.tensor_memory()
    is_bytes = isinstance(memory, L.TensorMemoryScales) or memory.fp4_padded
    return (
        memory,
        (sampler.power(6, 9), sampler.power(1, 9)),
        "i8" if is_bytes else f"f{32 // memory.col_stride}",
    )


def our_bases(text, **options):
    try:
        return wb.layout(text, **options).bases
    except wb.Error:
        return None


def test_bases_equal_tritons():
    sampler = Sampler(1)
    cases = [random_case(sampler) for _ in range(case_count(1500))]
    types = [type_text(encoding, shape, "3.9", element) for encoding, shape, element in cases]
    answers = ask("3.9", [("bases", text, shape) for text, (_, shape, _) in zip(types, cases, strict=True)])
    assert sum(answer is not None for answer in answers) > 0.9 * len(cases)
    for text, theirs in zip(types, answers, strict=True):
        if theirs is None:
            assert "tensor_memory" in text or our_bases(text) is None, text
        else:
            ours = our_bases(text)
            assert ours and {name: ours[name] for name in theirs} == theirs, text


def test_earlier_releases_keep_registers_that_hold_copies():
    sampler = Sampler(2)
    cases = [(sampler.blocked(2), sampler.shape(2)) for _ in range(100)]
    types = [type_text(encoding, shape, "3.8") for encoding, shape in cases]
    answers = ask("3.8", [("bases", text, shape) for text, (_, shape) in zip(types, cases, strict=True)])
    assert any([0, 0] in answer["register"] for answer in answers)
    assert [our_bases(text, release="3.8") for text in types] == answers


def test_unswizzled_transposed_boxes_fill_their_buffer():
    """From rank 3 on, Triton 3.9 mixes up the box's sides and gives more offsets than there are elements."""
    shared, shape = L.NvmmaShared(0, True, 32, rank=3), (4, 8, 16)
    [theirs] = ask("3.9", [("bases", type_text(shared, shape, "3.9", "i32"), shape)])
    assert 1 << len(theirs["offset"]) > 4 * 8 * 16
    assert wb.layout(shared, shape).linear.invert().output_bits == 9


def test_layouts_that_gluon_lacks_equal_tritons_after_a_transpose():
    sampler, cases = Sampler(3, clusters=False), []
    for _ in range(case_count(1500) // 10):
        sampler.new_machine()
        shape = sampler.shape(sampler.randint(2, 3), low=2)
        if sampler.flip():
            cases.append((sampler.swizzled(len(shape), L.RotatingShared), shape))
        else:
            order, sizes = list(sampler.order(len(shape))), list(shape)
            cases.append(
                (L.parse_encoding(f"#ttg.padded_shared<[8:+4] {{order={order}, shape={sizes}}}>"), shape)
            )
    orders = [list(reversed(range(len(shape)))) for _, shape in cases]
    questions = [
        ("inferred", type_text(shared, shape, "3.9"), "memdesc_trans", order)
        for (shared, shape), order in zip(cases, orders, strict=True)
    ]
    for (shared, shape), order, theirs in zip(cases, orders, ask("3.9", questions), strict=True):
        assert L.linear_layout(shared, shape).permute(order) == wb.layout(theirs).linear, shared


#: Fields that Triton does not print, although it needs them to read the text back.
UNPRINTED = re.compile(r"rank = \d, (?=ctaLayout|CGALayout)|(, )?warp = \[\](?=\})")


def spellable(sampler, release):
    sampler.new_machine()
    rank = sampler.randint(1, 3)
    shape = sampler.shape(rank, low=2)
    steps = L.spelling.ordered_bases(sampler.order(rank), shape)
    shuffled = sampler.choice([steps, tuple(sampler.sample(steps, len(steps)))])
    encoding = sampler.choice(
        [
            *(sampler.registers(shape, plain=release < "3.6") for _ in range(6)),
            sampler.swizzled(rank, sampler.choice([L.SwizzledShared, L.RotatingShared])),
            sampler.nvmma(rank),
            sampler.tensor_memory(),
            sampler.shared_linear(shape),
            L.PaddedShared(((16, 4), (64, 1)), sampler.order(rank), cga=sampler.cga(rank)),
            L.PaddedShared(((16, 4),), sampler.order(rank), shuffled),
        ]
    )
    if release == "3.4" and "amd_wmma" in str(encoding) and "kWidth = 16" not in str(encoding):
        return spellable(sampler, release)  # narrower operands came later
    if release == "3.6" and "parent = #ttg.linear" in str(encoding):
        return spellable(sampler, release)  # its verifier aborts on some of these
    try:
        return encoding.spell(release)
    except wb.Error:
        return spellable(sampler, release)


@pytest.mark.parametrize("release", needs.RELEASES)
def test_each_release_prints_what_we_spell(release):
    sampler = Sampler(4)
    texts = [spellable(sampler, release) for _ in range(150)]
    answers = oracle.reprint([f"module attributes {{tt.x = {text}}} {{}}" for text in texts], release)
    for text, answer in zip(texts, answers, strict=True):
        assert answer.text, (text, answer.message)
        aliases = dict(re.findall(r"(?m)^(#\w+) = (.*)$", answer.text))
        printed = L.parsing.expand_aliases(re.search(r"tt\.x = (.*)\} \{", answer.text)[1], aliases)
        assert release in L.releases_of(text)
        encoding = L.parse_encoding(text)
        assert L.parse_encoding(str(encoding)) == encoding
        assert UNPRINTED.sub("", encoding.spell(release)) == printed


def random_view(sampler):
    """The operand of a view, the question for Triton, and our answer."""
    sampler.new_machine()
    op = sampler.choice(["trans", "reshape", "reshape", "join", "split"])
    shape = sampler.shape(sampler.randint(1, 3)) + (2,) * (op == "split")
    rank = len(shape)
    encoding = sampler.choice([sampler.blocked(rank), sampler.registers(shape, plain=True)])
    if sampler.random() < 0.3:
        encoding = L.default_blocked(shape, sampler.warps, sampler.lanes, sampler.ctas)
    if op == "split" and sampler.flip():
        encoding = inference.join(sampler.blocked(rank - 1), shape[:-1])
    if isinstance(L.meaning.root_of(encoding), L.AmdWmma) and (sampler.ctas > 1 or min(shape) < 16):
        return random_view(sampler)  # 3.5 takes whole WMMA tiles in one CTA only
    if isinstance(encoding, L.Slice) and isinstance(L.meaning.root_of(encoding), L.AmdWmma):
        return random_view(sampler)
    arguments = {
        "trans": [sampler.order(rank)],
        "reshape": [
            sampler.factors(1 << L.linear_layout(encoding, shape).output_bits, sampler.randint(1, 4))
        ],
    }.get(op, [])
    question = ("inferred", type_text(encoding, shape, "3.5"), op, *arguments, *[False] * (op == "reshape"))
    return question, getattr(inference, op)(L.parse_encoding(encoding.spell("3.5")), shape, *arguments)


def test_inferred_encodings_equal_tritons():
    sampler = Sampler(5)
    cases = [random_view(sampler) for _ in range(case_count(1500) // 2)]
    for (question, ours), theirs in zip(cases, ask("3.5", [question for question, _ in cases]), strict=True):
        if ours == (theirs and read_pasted(theirs).encoding):
            continue
        _, operand, op, *arguments = question
        assert "CTAsPerCGA" in operand, question
        before = wb.layout(operand)
        if op == "reshape":
            # With more CTAs than elements, Triton's default encodings put an element in another CTA.
            shape = arguments[0]
            in_place = wb.layout(L.linear_encoding(before.linear.reshape(shape)), shape)
            assert wb.layout(ours, shape) == in_place != wb.layout(theirs), question
        else:
            # Triton aborts on some CTAOrders, and spells as linear a cluster with copies along the pair.
            assert op == "split", question
            halves = wb.layout(ours, before.shape[:-1])
            assert halves == wb.layout(theirs) if theirs else halves.sizes["block"] > 1, question


def random_access(sampler):
    sampler.new_machine(lanes=32)
    shape, bits = sampler.shape(sampler.choice([1, 2, 2, 2, 3]), low=2), sampler.choice([8, 16, 32, 64])
    shared = sampler.choice(
        [sampler.swizzled(len(shape)), sampler.nvmma(2, bits), sampler.shared_linear(shape)]
    )
    try:
        ours = wb.bank_conflicts(wb.layout(sampler.registers(shape), shape), shared, bits)
    except wb.Error:
        return random_access(sampler)
    types = type_text(ours.layout.encoding, shape, "3.9"), type_text(shared, shape, "3.9", f"i{bits}")
    return ours, ("conflicts", *types, shape, bits, "cuda:90")


def collides_in_different_bytes(conflicts):
    """Whether lanes that meet in a bank use different bytes of its words, which Triton overlooks."""
    addresses = {access.lane: access.address for phase in conflicts.phases for access in phase.accesses}
    return any(len({addresses[lane] % 4 for lane in each.lanes}) > 1 for each in conflicts.collisions)


def test_ways_are_tritons_conflicts_plus_one():
    sampler = Sampler(6)
    cases = [random_access(sampler) for _ in range(case_count(1500) // 2)]
    answers = ask("3.9", [question for _, question in cases])
    equal = 0
    for (ours, question), theirs in zip(cases, answers, strict=True):
        if theirs is not None and ours.ways != theirs + 1:
            assert ours.ways > theirs + 1 and collides_in_different_bytes(ours), question
        equal += theirs is not None and ours.ways == theirs + 1
    assert equal > 0.85 * len(cases)


def fp4_module(sampler, encoding, shape, axis, seeded):
    wide = tuple(size * 2 if dim == axis else size for dim, size in enumerate(shape))
    packed, unpacked = (
        f"tensor<{'x'.join(map(str, sizes))}x{element}, #gluon.auto_encoding>"
        for sizes, element in ((shape, "i8"), (wide, "f16"))
    )
    seed = {"%a": packed, "%b": unpacked}[seeded]
    concrete = seed.replace("#gluon.auto_encoding", encoding.spell("3.5"))
    return f"""
    module attributes {{"ttg.num-warps" = {sampler.warps} : i32,
                       "ttg.threads-per-warp" = {sampler.lanes} : i32}} {{
      tt.func @f(%x: i8) {{
        %a = tt.splat %x : i8 -> {packed}
        %b = ttg.fp4_to_fp %a {{axis = {axis} : i32}} : {packed} -> {unpacked}
        %c = gluon.set_auto_layout {seeded} : {seed} -> {concrete}
        tt.return
      }}
    }}"""


def test_fp4_encodings_equal_tritons():
    sampler, cases = Sampler(7, clusters=False), []
    for _ in range(200):
        sampler.new_machine()
        shape, axis = sampler.shape(2, low=4), sampler.randrange(2)
        encoding = L.parse_encoding(sampler.registers(shape, plain=True).spell("3.5"))
        if isinstance(encoding, L.DotOperand) and (axis == encoding.op_idx or not encoding.k_width):
            continue  # Triton doubles kWidth even off K or where there is none, which puts elements elsewhere
        unpacked = inference.fp4_to_fp(encoding, shape, axis)
        wide = tuple(size * 2 if dim == axis else size for dim, size in enumerate(shape))
        packed = inference.fp4_to_fp_backward(unpacked, wide, axis)
        assert wb.layout(packed, shape) == wb.layout(encoding, shape)
        cases.append((fp4_module(sampler, encoding, shape, axis, "%a"), encoding, unpacked))
        cases.append((fp4_module(sampler, unpacked, shape, axis, "%b"), packed, unpacked))
    answers = oracle.run_passes([text for text, *_ in cases], ["passes.gluon.add_resolve_auto_encodings"])
    # Triton reports a conflict wherever going there and back changes the spelling.
    resolved = [(case, answer.text) for case, answer in zip(cases, answers, strict=True) if answer.text]
    assert len(resolved) > 60
    for (text, packed, unpacked), theirs in resolved:
        [op] = wb.parse(theirs).graph.ops("ttg.fp4_to_fp")
        operand = op.operands[0].type
        assert op.result.type.encoding == unpacked, text
        # Going backwards, Triton leaves out a last register basis that the shape implies.
        assert type(operand.encoding) is type(packed), text
        assert wb.layout(operand) == wb.layout(packed, operand.shape), text
