"""Brackets and aliases, judged by MLIR's own parser, and then through each of their users."""

import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import workbench as wb
from tests.dumps.logs import dump, history, module
from workbench import aliases, brackets
from workbench.course import show_lines
from workbench.ir.diff import Diff
from workbench.ir.outline import Outline
from workbench.ir.syntax import upstream
from workbench.layouts import parse_encoding
from workbench.layouts.pasted import read_pasted

BLOCKED = "#ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>"
PAIRS = ["<>", "()", "[]", "{}"]
STRINGS = ['">"', '"(["', r'"\"}"', r'"\\"', '"#a"']
ATOMS = st.sampled_from(["a", "1, 2", " ", "->", "-->", "{a = [1, [2]]}", *STRINGS])
BALANCED = st.recursive(
    ATOMS,
    lambda inner: st.builds(
        lambda pair, parts: pair[0] + "".join(parts) + pair[1], st.sampled_from(PAIRS), st.lists(inner)
    ),
    max_leaves=12,
)
NAMES = st.text("aZ_$-.09\u00e9", min_size=1, max_size=3)


def with_attribute(attribute, before=""):
    return f"{before}\nmodule attributes {{x.a = {attribute} }} {{\n}}"


def mlir_reads(text):
    try:
        upstream.parse_module(text)
    except upstream.Refusal:
        return False
    return True


def is_one_group(text):
    try:
        return brackets.closing_bracket(text, 0) == len(text)
    except brackets.Unbalanced:
        return False


@given(BALANCED, st.sampled_from(PAIRS), st.text('<>()]"'))
def test_the_partner_of_a_bracket_is_found_whatever_follows(inside, pair, after):
    group = pair[0] + inside + pair[1]
    assert brackets.closing_bracket(f")){group}{after}", 2) == 2 + len(group)
    assert brackets.is_balanced(group) and not brackets.is_balanced(group[:-1])


@settings(max_examples=300)
@given(BALANCED, st.sampled_from(['"', "-", "", *"".join(PAIRS)]), st.integers(0, 99))
def test_a_damaged_body_is_balanced_exactly_if_mlir_reads_it(inside, stray, place):
    inside = inside.replace("\\", "")  # a stray could make an unknown escape, which is no matter of brackets
    place %= len(inside) + 1
    body = f"<{inside[:place]}{stray}{inside[place:]}>"
    assert is_one_group(body) == mlir_reads(with_attribute(f"#x.y{body}"))


@given(st.lists(BALANCED.map("({})".format), min_size=1))
def test_splitting_undoes_joining(parts):
    assert brackets.split_outside_brackets(", ".join(parts), ", ") == parts


def test_splitting_passes_over_strings_and_stops_at_an_open_bracket():
    assert brackets.split_outside_brackets('"a,b",c<d<e>,f>,(g,h', ",") == ['"a,b"', "c<d<e>,f>", "(g,h"]


@pytest.mark.parametrize(
    ("text", "offset", "expected", "message"),
    [
        ("<[1, 2}>", 6, "]", "the '[' of '[1, 2}>' is never closed"),
        ("<(a)", 4, ">", "the '<' of '<(a)' is never closed"),
        ('<a"b>', 2, ">", "the '\"' of '\"b>' is never closed"),
        ("<a->", 4, ">", "the '<' of '<a->' is never closed"),
    ],
)
def test_an_unbalanced_text_says_where(text, offset, expected, message):
    with pytest.raises(brackets.Unbalanced) as caught:
        brackets.closing_bracket(text, 0)
    assert (caught.value.offset, caught.value.expected, str(caught.value)) == (offset, expected, message)


@pytest.mark.parametrize("text", ["<{a = [[1]]}>", "(((())))", '<(")))"[{->}])>'])
def test_the_limit_on_nesting_is_exact(text):
    assert brackets.closing_bracket(text, 0, limit=4) == len(text)
    assert brackets.deepest_nesting(text, "<([{") == 4
    with pytest.raises(brackets.TooDeep):
        brackets.closing_bracket(text, 0, limit=3)


@settings(max_examples=200)
@given(st.sampled_from("#!"), NAMES)
def test_an_alias_has_the_names_that_mlir_allows(sigil, name):
    alias = sigil + name
    allowed = mlir_reads(with_attribute(alias, f"{alias} = i32"))
    assert (aliases.defined_on(f"{alias} = i32") == (alias, "i32")) == allowed
    assert (aliases.used_in(f"[{alias}]") == [alias]) == allowed


def test_what_only_looks_like_a_use_is_left_alone():
    text = r'%a#1, %0#1 "#a \" #a" #a.b #a<#a> !a.b !a<!a> 4x!a #1 #a-b "#a'
    assert aliases.used_in(text) == ["#a", "!a", "!a", "#1", "#a-b"]
    expected = r'%a#1, %0#1 "#a \" #a" #a.b #a<A> !a.b !a<T> 4xT 1 #a-b "#a'
    meanings = {"#a": "A", "!a": "T", "#1": "1"}
    assert aliases.substitute(text, meanings) == expected
    assert aliases.replace_uses(text, lambda use: meanings.get(use[0], use[0])) == expected


@pytest.mark.parametrize(
    "text",
    [
        with_attribute("affine_set<(d0) : (d0 >= 0)>"),
        with_attribute("#set", "#set = affine_set<(d0)[s0] : (d0 <= 3, (s0 mod 2) >= 1)>"),
        with_attribute("#a", f'#a = "{"(" * 200}"'),
        '!t = i32\nmodule {\n} loc(fused<!t>["a.py":1:2])',
        '%r:2 = "x.y"() : () -> (i32, i32)\n%s = llvm.add %r#0, %r#1 : i32',
    ],
    ids=["comparison", "aliased comparison", "brackets in a string", "type in a location", "result number"],
)
def test_the_reader_takes_what_mlir_takes(text):
    assert mlir_reads(text)
    printed = wb.parse(text).text(locations=True)
    assert "unknown" not in printed and mlir_reads(printed)
    assert wb.parse(printed).text(locations=True) == printed


@pytest.mark.parametrize("body", ['<"a>b">', "<(i32) -> i32>", '<"//">', '<"#a">'])
def test_a_pasted_encoding_ends_where_mlir_ends_it(body):
    pasted = read_pasted(f"#a = {BLOCKED}\n#b = #x.y{body}\ntensor<4xf32, #b> // as printed")
    assert pasted.encoding == parse_encoding(f"#x.y{body}")


@pytest.mark.parametrize("alias", ["#a-b", "#$a", "#1"])
def test_any_name_serves_in_a_pasted_layout_and_in_a_diff(alias):
    assert read_pasted(f"{alias}={BLOCKED}\ntensor<128xf32, {alias}>").encoding == parse_encoding(BLOCKED)
    before = f"{alias}={BLOCKED}\n%b = x.y %a#1 : tensor<128xf32, {alias}>"
    after = f"#new = {BLOCKED}\n%b = x.y %a#1 : tensor<128xf32, #new>"
    assert not Diff(before, after)
    assert str(Diff(before, after.replace("x.y", "x.z"))).split("\n")[1] == "- " + after.split("\n")[1]


def test_an_alias_that_squares_in_one_round_is_refused_before_it_fills_memory():
    tracemalloc.start()
    with pytest.raises(wb.Error, match="in terms of itself"):
        parse_encoding("#a", {"a": f"#x.y<{'#a ' * 5000}>"})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 << 20


def test_a_diff_leaves_strings_alone():
    assert not Diff('#a = 1\ntt.print "#a"', '#a = 2\ntt.print "#a"')
    assert '- tt.print "#a"' in str(Diff('#a = 1\ntt.print "#a"', '#b = 1\ntt.print "#b"'))


@pytest.mark.parametrize("string", ['" loc(x)"', r'"\" loc("', '"a"'])
def test_an_outline_drops_locations_but_not_strings(string):
    outline = Outline([f'tt.print {string} loc("a)b.py":1:2)'])
    assert outline.lines == [f"tt.print {string}"] and outline.ops[0].location


@pytest.mark.parametrize(
    "text",
    [
        module(1)[:-1] + ' loc(#loc1)\n#loc1 = loc("1) first/k.py":1:2)\n',
        module(1)[:-1] + ' loc(#loc1)\n#loc1=loc("k.py":1:2)\n',
        '"builtin.module"() ({\n  "x.y"() : () -> ()\n}) : () -> ()\n',
    ],
    ids=["bracket in a path", "no spaces", "generic form"],
)
def test_a_dump_keeps_its_last_line(text):
    assert history(dump("Before", "a", text), dump("Before", "b", text)).module.printed == text


def test_the_course_cuts_types_off_but_not_strings(capsys):
    op = 'tt.print "a : b" {hex = false, isSigned = array<i32: 1>}'
    show_lines(wb.parse(f"tt.func @f(%a: i32) {{\n{op} : %a : i32\ntt.return\n}}"), "tt.print")
    assert capsys.readouterr().out.strip() == op
