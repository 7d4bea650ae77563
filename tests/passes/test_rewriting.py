"""The tools that passes share. What a rewritten kernel computes is compared with NumPy."""

import random
from itertools import pairwise

import numpy as np
import pytest

import workbench as wb
from workbench.ir.types import I32
from workbench.passes import dataflow
from workbench.passes.rewriting import add_branch_result, add_carried, clone, clone_body, remove_carried
from workbench.walks import Search, reachable, reverse_post_order

LOOPS = """
tt.func public @f(%out: !tt.ptr<i32>, %n: i32) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %sum, %idle = scf.for %i = %zero to %n step %one iter_args(%s = %zero, %u = %one) -> (i32, i32) : i32 {
    %odd = arith.trunci %i : i32 to i1
    %term = scf.if %odd -> (i32) {
      scf.yield %i : i32
    } else {
      scf.yield %one : i32
    }
    %t = arith.addi %s, %term : i32
    scf.yield %t, %u : i32, i32
  }
  %power = scf.while (%p = %one) : (i32) -> i32 {
    %small = arith.cmpi sle, %p, %sum : i32
    scf.condition(%small) %p : i32
  } do {
  ^bb0(%q: i32):
    %twice = arith.addi %q, %q : i32
    scf.yield %twice : i32
  }
  tt.store %out, %power : !tt.ptr<i32>
  tt.return
}
"""


def edited(module, edit):
    def rewrite(graph):
        edit(graph)
        yield wb.Step("edit", "As the test asks.")

    return module.run(wb.compiler_pass(rewrite)).module


def stored(module, n):
    out = np.zeros(1, np.int32)
    wb.compile(module, "cpu")[1](out, n)
    return out[0]


def total(n):
    return sum(i if i % 2 else 1 for i in range(n))


def store_instead(graph, value):
    graph.ops("tt.store")[0].set_operand(1, value)


@pytest.mark.parametrize("name", ["matmul_sm90", "matmul_sm100", "attention", "matmul_gfx950", "gluon"])
def test_a_module_whose_ops_are_replaced_by_clones_prints_the_same(name):
    def replace_all(graph):
        for op in graph.functions[0].body.ops[:-1]:
            op.replace_with(*clone(op, before=op).results)

    module = wb.example(name)
    before, after = (each.graph.ops() for each in (module, edited(module, replace_all)))
    assert len({op.id for op in before} & {op.id for op in after}) == 2

    def described(ops):
        number = {value: at for at, value in enumerate(v for op in ops for v in op.defined_values)}
        return [
            (op.name, dict(op.attrs), op.location, [(number[v], v.type) for v in op.operands], len(op.blocks))
            for op in ops
        ]

    assert described(after) == described(before)


def test_a_function_of_several_blocks_is_cloned_with_its_branches():
    text = """
    tt.func public @f(%out: !tt.ptr<i32>, %n: i32) {
      cf.br ^late
    ^early:
      tt.store %out, %square : !tt.ptr<i32>
      tt.return
    ^late:
      %square = arith.muli %n, %n : i32
      cf.br ^early
    }"""

    def replace(graph):
        (function,) = graph.functions
        clone(function, after=function)
        function.erase()

    assert stored(edited(wb.parse(text), replace), 7) == 49


def test_an_op_is_created_from_the_attributes_of_another():
    def copy(graph):
        for op in graph.ops("arith.constant", "tt.make_range", "arith.cmpi", "tt.load", "tt.get_program_id"):
            attrs = op.attrs if op.operands else {**op.attrs}
            made = graph.create(op.name, op.operands, [op.result.type], attrs, before=op)
            assert made.attrs == op.attrs
            op.replace_with(made.result)

    x, out = np.arange(1024, dtype=np.float32), np.zeros(1024, np.float32)
    wb.compile(edited(wb.example("add"), copy), "cpu")[1](x, x, out, 1024)
    assert (out == 2 * x).all()


@pytest.mark.parametrize("n", [1, 2, 6])
def test_the_first_iteration_is_peeled(n):
    def peel(graph):
        (loop,) = graph.ops("scf.for")
        lower, upper, step, *initial = loop.operands
        following = clone_body(
            loop.body, dict(zip(loop.body.arguments, [lower, *initial], strict=True)), before=loop
        )
        loop.set_operands([step, upper, step, *following])

    module = edited(wb.parse(LOOPS), peel)
    assert len(module.graph.ops("scf.if")) == 2 and stored(module, n) == 1 << total(n).bit_length()


@pytest.mark.parametrize(
    ("name", "trips"), [("scf.for", lambda n: n), ("scf.while", lambda n: total(n).bit_length())]
)
@pytest.mark.parametrize("n", [0, 9])
def test_a_loop_gains_a_counter_and_loses_it_again(name, trips, n):
    def count(graph):
        (loop,), (zero, one) = graph.ops(name), (op.result for op in graph.ops("arith.constant"))
        counter = add_carried(loop, zero, "trips")
        end = counter.argument.block.terminator
        counter.set_next(graph.create("arith.addi", [counter.argument, one], [I32], before=end).result)
        store_instead(graph, counter.result)

    def add_and_remove(graph):
        (loop,) = graph.ops(name)
        counter = add_carried(loop, graph.ops("arith.constant")[0].result)
        remove_carried(loop, counter.result, loop.body.arguments[-1])

    assert stored(edited(wb.parse(LOOPS), count), n) == trips(n)
    assert str(edited(wb.parse(LOOPS), add_and_remove)) == str(wb.parse(LOOPS))


def test_a_branch_gains_a_result():
    def swap(graph):
        (branch,) = graph.ops("scf.if")
        odd, even = (block.terminator.operands[0] for block in branch.blocks)
        branch.result.replace_all_uses_with(add_branch_result(branch, even, odd))
        remove_carried(branch, branch.result)
        store_instead(graph, graph.ops("scf.for")[0].result)

    assert stored(edited(wb.parse(LOOPS), swap), 6) == 0 + 1 + 2 + 1 + 4 + 1


def test_only_an_unused_value_is_removed():
    def remove(position):
        return lambda graph: remove_carried(loop := graph.ops("scf.for")[0], loop.body.arguments[position])

    module = edited(wb.parse(LOOPS), remove(2))
    assert len(module.graph.ops("scf.for")[0].results) == 1 and stored(module, 6) == 16
    with pytest.raises(wb.Error, match="cannot be removed while it is in use"):
        edited(module, remove(1))
    with pytest.raises(wb.Error, match="does not carry %i"):
        edited(module, remove(0))


@pytest.mark.parametrize("seed", range(40))
def test_walks_and_the_solver_agree_with_powers_of_the_adjacency_matrix(seed):
    rng = random.Random(seed)
    count = rng.randint(1, 12)
    edges = {node: rng.sample(range(count), rng.randint(0, min(2, count))) for node in range(count)}
    step = np.array([[to in edges[node] or to == node for to in edges] for node in edges], np.int64)
    within = [np.linalg.matrix_power(step, power) > 0 for power in range(count + 1)]
    reached = np.flatnonzero(within[-1][0]).tolist()

    assert sorted(reachable([0], edges.get)) == reached
    order = reverse_post_order(0, edges.get)
    assert sorted(order) == reached
    for node in reached:
        assert all(order.index(node) < order.index(to) or within[-1][to, node] for to in edges[node])

    search = Search([(0, 0)], lambda node: [(to, to) for to in edges[node]])
    for node in search:
        way = search.way_to(node)
        assert way[-1] == node and all(to in edges[at] for at, to in pairwise(way))
        assert len(way) - 1 == sum(not each[0, node] for each in within)

    facts = {node: 1 << node for node in edges}
    dataflow.propagate(facts, edges, int.__or__)
    assert facts == {node: sum(1 << int(at) for at in np.flatnonzero(within[-1][:, node])) for node in edges}
