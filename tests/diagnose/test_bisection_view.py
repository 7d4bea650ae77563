import textwrap

import pytest

import workbench as wb
from support.kernels.reports import REPORTS
from tests.diagnose.made_up import COPY, arrays, history_of
from workbench.widgets.bisection_view import table


@pytest.mark.parametrize(
    ("name", "release", "op", "said"),
    [
        ("running_totals", "3.6", "tt.store", "miscompiled.py:26: before[1, 0] is 0.0, not 25.0"),
        ("index_used_late", "3.5", "ttg.local_load", "has not landed"),
    ],
)
def test_it_opens_at_the_culprit_with_the_op_selected(name, release, op, said):
    report = REPORTS[name]
    found = report.history(release).bisect(report.grid, *report.arguments())
    view = found.show()
    number = view.position[0]
    assert found.history.passes[number - 1].name == found.culprit and view.panel == "source"
    selected = view.subject.graph(number).op(view.selected)
    assert (selected.name, selected.source) == (op, found.evidence.source)
    html = table(found)
    assert said in html and said in view.subject.passes[number]["summary"]
    assert html.count("<tr>") == 1 + len(found.outcomes) and "/kernels/" not in html
    assert found.show(at=0).position == [0, None]


def test_names_in_a_log_cannot_become_markup():
    history = history_of(COPY, a=COPY.replace("2.0", "3.0"))
    history.passes[0].name = "<script>"
    assert "<script>" not in table(history.bisect(1, *arrays()))


def test_an_unknown_option_is_refused():
    with pytest.raises(wb.Error, match="no option 'hieght'"):
        history_of(COPY, a=COPY).bisect(1, *arrays()).show(hieght=3)


def in_branches(text, lines=(4, 4, 4), mask=""):
    """Three stores, of which only the second runs."""
    store = next(line for line in text.splitlines() if "tt.store" in line)
    stores = [store.replace(":4:", f":{line}:").replace("%w :", f"%w{mask} :") for line in lines]
    start = "%p = tt.get_program_id x : i32\n%z = arith.constant 0 : i32\n%no = arith.cmpi ne, %p, %z : i32"
    start += (
        "\n%zs = tt.splat %z : i32 -> tensor<256xi32>\n%later = arith.cmpi sgt, %i, %zs : tensor<256xi32>"
    )
    branches = "scf.if %no {{\n{}\n}} else {{\n{}\n}}\nscf.if %no {{\n{}\n}}".format(*stores)
    return text.replace(store, textwrap.indent(f"{start}\n{branches}", "    "))


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        (in_branches(COPY), in_branches(COPY.replace("2.0", "3.0"))),
        (in_branches(COPY, (4, 5, 6), mask=", %later"), in_branches(COPY, (4, 5, 6))),
        (in_branches(COPY), in_branches(COPY, mask=", %later")),
    ],
    ids=["one line", "a stray store", "a lost store"],
)
def test_the_store_that_is_selected_is_one_that_runs(right, wrong):
    found = history_of(right, guilty=wrong).bisect(1, *arrays())
    view = found.show()
    _, running, _ = view.subject.graph(view.position[0]).ops("tt.store")
    assert view.selected == running.id and found.difference.source == running.source
