"""Random programs over shared memory run on the CPU's race checker. RANDOM_PROGRAMS sets how many."""

import os
import random

import numpy as np
import pytest

import workbench as wb
from tests.backend.random_ir import Kernel, random_encoding, tensor

SHAPE = (16, 16)
SHARED = "#ttg.swizzled_shared<{vec = 2, perPhase = 2, maxPhase = 4, order = [1, 0]}>"
VIEW = f"!ttg.memdesc<16x16xi32, {SHARED}, #ttg.shared_memory, mutable>"
STAGES = VIEW.replace("16x16", "2x16x16")


class Program:
    """Writes a kernel. Each statement also gives a function that does the same to a dict of arrays."""

    def __init__(self, seed):
        self.rng, self.kernel = random.Random(seed), Kernel(4)
        self.x = np.arange(256, dtype=np.int32).reshape(SHAPE)
        op = self.kernel.op
        self.encoding = random_encoding(self.rng, SHAPE, 4)
        self.type = tensor(SHAPE, "i32", self.encoding)
        self.pointers, self.pointers_type = self.kernel.pointers(SHAPE, "i32", self.encoding)
        self.tile = op(f"tt.load {self.pointers} : {self.pointers_type}")
        self.numbers = [op(f"arith.constant {number} : i32") for number in range(4)]
        stages = op(f"ttg.local_alloc : () -> {STAGES}")
        self.views = [op(f"ttg.memdesc_index {stages}[{at}] : {STAGES} -> {VIEW}") for at in self.numbers[:2]]
        self.views.append(op(f"ttg.local_alloc : () -> {VIEW}"))
        for view in self.views:
            op(f"ttg.local_store {self.tile}, {view} : {self.type} -> {VIEW}", results=0)
        body = self.block(depth=0)
        self.kernel.store(self.load(self.views[0], self.encoding), SHAPE, "i32", self.encoding)
        memory = dict.fromkeys(self.views, self.x)
        body(memory)
        self.expected = memory[self.views[0]]

    def load(self, view, encoding):
        return self.kernel.op(f"ttg.local_load {view} : {VIEW} -> {tensor(SHAPE, 'i32', encoding)}")

    def block(self, depth):
        kinds = [self.add, self.add, self.copy] + [self.loop, self.branch] * (depth < 2)
        statements = [self.rng.choice(kinds)(depth) for _ in range(self.rng.randint(2, 4))]
        return lambda memory: [statement(memory) for statement in statements]

    def add(self, depth):
        """One buffer becomes the sum of two, which are read in different layouts."""
        op, (one, other, result) = self.kernel.op, self.rng.choices(self.views, k=3)
        encodings = [random_encoding(self.rng, SHAPE, 4) for _ in range(2)]
        old, new = (tensor(SHAPE, "i32", encoding) for encoding in encodings)
        converted = op(f"ttg.convert_layout {self.load(one, encodings[0])} : {old} -> {new}")
        total = op(f"arith.addi {converted}, {self.load(other, encodings[1])} : {new}")
        op(f"ttg.local_store {total}, {result} : {new} -> {VIEW}", results=0)
        return lambda memory: memory.update({result: memory[one] + memory[other]})

    def copy(self, depth):
        op, view = self.kernel.op, self.rng.choice(self.views)
        op(f"ttg.async_copy_global_to_local {self.pointers}, {view} : {self.pointers_type} -> {VIEW}")
        op("ttg.async_commit_group")
        op("ttg.async_wait {num = 0 : i32}")
        return lambda memory: memory.update({view: self.x})

    def loop(self, depth):
        trips, (zero, one, *_) = self.rng.randrange(4), self.numbers
        self.kernel.op(f"scf.for %i{depth} = {zero} to {self.numbers[trips]} step {one} : i32 {{", results=0)
        body = self.block(depth + 1)
        self.kernel.op("}", results=0)
        return lambda memory: [body(memory) for _ in range(trips)]

    def branch(self, depth):
        op, taken = self.kernel.op, self.rng.randrange(2)
        condition = op(f"arith.cmpi eq, {op('tt.get_program_id x : i32')}, {self.numbers[taken]} : i32")
        op(f"scf.if {condition} {{", results=0)
        arms = [self.block(depth + 1)]
        op("} else {", results=0)
        arms.append(self.block(depth + 1) if self.rng.randrange(2) else lambda memory: None)
        op("}", results=0)
        return arms[taken]


@pytest.mark.parametrize("seed", range(int(os.environ.get("RANDOM_PROGRAMS", 16))))
def test_no_race_is_left(seed):
    program, out = Program(seed), np.zeros(SHAPE, np.int32)
    wb.compile(wb.parse(str(program.kernel)), "cpu")[1](program.x, out, races=True)
    np.testing.assert_array_equal(out, program.expected)


def test_the_checker_objects_without_the_pass():
    program = Program(0)
    kernel = wb.compile(wb.parse(str(program.kernel)), "cpu", skip="insert-barriers")
    with pytest.raises(wb.Error, match="barrier"):
        kernel[1](program.x, np.zeros(SHAPE, np.int32), races=True)
