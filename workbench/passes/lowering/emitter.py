"""Places instructions in blocks, and builds branches and loops.

A pure instruction is emitted once, and outside every loop that it does not depend on.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from workbench.errors import Error
from workbench.passes.lowering.code import Block, Function, Jump, Program, Reg

MOST_INSTRUCTIONS = 2_000_000
_Key = tuple[str, tuple[Reg, ...]]


@dataclass
class _Scope:
    """Code that dominates all scopes inside it. Pure code may rise as far as the scope numbered `floor`."""

    block: Block
    floor: int
    keys: list[_Key] = field(default_factory=list)


class Emitter:
    """Writes one function. `op` is the id of the op being lowered; each instruction is stamped with it."""

    def __init__(
        self,
        program: Program,
        name: str,
        params: Sequence[str],
        result: str = "",
        prefix: str = "",
        attributes: str = "",
    ) -> None:
        self.program = program
        self.op = 0
        self.params = [Reg("", type_, (), 0, 0) for type_ in params]
        self.function = program.functions[name] = Function(name, self.params, result, prefix, attributes)
        self._known: dict[_Key, Reg] = {}
        #: By bits and type. They stand at the top of the function, so every scope may use them.
        self.constants: dict[tuple[int, str], Reg] = {}
        self._labels = 0
        prologue, body = self.new_block(), self.new_block()
        self._scopes = [_Scope(prologue, 0)]
        self.function.blocks.append(prologue)
        self.jump(body)
        self._scopes.append(_Scope(body, 1))
        self.resume(body)

    def effect(self, template: str, type_: str, *args: Reg) -> Reg:
        """An instruction that always runs here. `template` has a `%s` for each argument."""
        reg = self.in_place(template, type_, *args)
        self.function.effects.append(reg)
        return reg

    def in_place(self, template: str, type_: str, *args: Reg) -> Reg:
        """An instruction that may not be moved or shared, such as a load, but is dropped if unused."""
        return self._append(template, type_, args, len(self._scopes) - 1)

    def pure(self, template: str, type_: str, *args: Reg) -> Reg:
        """An instruction that depends on nothing but its arguments, and cannot trap."""
        key = (template, args)
        reg = self._known.get(key)
        if reg is None:
            depth = self._scopes[-1].floor if args else 0
            for arg in args:
                if arg.depth > depth:
                    depth = arg.depth
            reg = self._known[key] = self._append(template, type_, args, depth)
            self._scopes[depth].keys.append(key)
        return reg

    def _append(self, template: str, type_: str, args: tuple[Reg, ...], depth: int) -> Reg:
        self.program.size += 1
        if self.program.size > MOST_INSTRUCTIONS:
            raise Error(f"the kernel needs over {MOST_INSTRUCTIONS:,} instructions for each thread")
        reg = Reg(template, type_, args, depth, self.op)
        self._scopes[depth].block.code.append(reg)
        return reg

    @contextmanager
    def at_entry(self) -> Iterator[None]:
        """Emit straight-line code at the top of the function, where it dominates everything."""
        scopes, known = self._scopes, self._known
        self._scopes, self._known = [_Scope(scopes[0].block, 0)], {}
        yield
        self._scopes, self._known = scopes, known

    # Blocks

    @property
    def block(self) -> Block:
        return self._scopes[-1].block

    def new_block(self, types: Sequence[str] = ()) -> Block:
        self._labels += 1
        return Block(f"^bb{self._labels}", [Reg("", type_, [], 0, self.op) for type_ in types])

    def resume(self, block: Block) -> list[Reg]:
        """Go on in a block that the current scope's code so far dominates. Gives its parameters."""
        self._scopes[-1].block = block
        self.function.blocks.append(block)
        for param in block.params:
            param.depth = len(self._scopes) - 1
        return list(block.params)

    @contextmanager
    def inside(self, block: Block, *, loop: bool = False) -> Iterator[list[Reg]]:
        """Fill a block whose values are not to be used after the `with`."""
        self._scopes.append(_Scope(block, self._scopes[-1].floor if loop else len(self._scopes)))
        yield self.resume(block)
        for key in self._scopes.pop().keys:
            del self._known[key]

    def end(self, template: str, args: Sequence[Reg] = (), jumps: Sequence[Jump] = ()) -> None:
        """End the block. `template` has a `%s` for each argument, and then for each jump."""
        block = self._scopes[-1].block
        block.end, block.jumps = Reg(template, "", args, 0, self.op), jumps
        self.function.effects.append(block.end)
        for jump in jumps:
            for param, value in zip(jump.block.params, jump.values, strict=True):
                assert isinstance(param.args, list)
                param.args.append(value)

    def jump(self, block: Block, values: Sequence[Reg] = ()) -> None:
        self.end("llvm.br %s", (), [Jump(block, values)])

    def branch(self, condition: Reg, if_true: Jump, if_false: Jump) -> None:
        self.end("llvm.cond_br %s, %s, %s", [condition], [if_true, if_false])

    def return_(self, value: Reg | None = None) -> None:
        if value is None:
            self.end("llvm.return")
        else:
            self.end(f"llvm.return %s : {value.type}", [value])

    # Structured control flow

    def choose(
        self, condition: Reg, then: Callable[[], Sequence[Reg]], otherwise: Callable[[], Sequence[Reg]]
    ) -> list[Reg]:
        """Run one of two pieces of code, and give its values."""
        arms = self.new_block(), self.new_block()
        self.branch(condition, Jump(arms[0]), Jump(arms[1]))
        after = None
        for arm, build in zip(arms, (then, otherwise), strict=True):
            with self.inside(arm):
                values = build()
                after = after or self.new_block([value.type for value in values])
                self.jump(after, values)
        assert after is not None
        return self.resume(after)

    @contextmanager
    def when(self, condition: Reg | None) -> Iterator[None]:
        """Run the code of the `with` only if the condition holds. None always holds."""
        if condition is None or condition.const == 1:
            yield
            return
        then, after = self.new_block(), self.new_block()
        self.branch(condition, Jump(then), Jump(after))
        with self.inside(then):
            yield
            self.jump(after)
        self.resume(after)

    def repeat(
        self,
        start: Sequence[Reg],
        body: Callable[[list[Reg]], tuple[Reg, Sequence[Reg]]],
        enter: Reg | None = None,
    ) -> list[Reg]:
        """A loop. `body` takes the carried values, and gives whether to go round again and the next ones.

        It runs at least once, unless `enter` is false.
        """
        types = [value.type for value in start]
        top, after = self.new_block(types), self.new_block(types)
        if enter is None or enter.const == 1:
            self.jump(top, start)
        else:
            self.branch(enter, Jump(top, start), Jump(after, start))
        with self.inside(top, loop=True) as carried:
            again, following = body(carried)
            self.branch(again, Jump(top, following), Jump(after, following))
        return self.resume(after)
