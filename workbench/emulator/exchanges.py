"""Lanes pass values through their warp's mailboxes. Several exchanges may be started, and share one wait."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from workbench.emulator.coroutine import Coroutine
from workbench.emulator.machine import chip_memory
from workbench.emulator.machine.state import Wait, Warp
from workbench.passes.lowering.code import Reg

#: Gives an exchange's results, from the inbox.
Receiver = Callable[[Reg], list[Reg]]
_ROW, _ROW_TYPE = 16, "vector<4xi32>"


def receive(b: Coroutine, receivers: Sequence[Receiver]) -> list[list[Reg]]:
    b.wait(Wait.WARP)
    inbox = b.inbox()
    return [receiver(inbox) for receiver in receivers]


def send(b: Coroutine, words: Sequence[Reg], lanes: Sequence[Reg]) -> Receiver:
    """The results are the i32 `words` as each of these lanes has them."""
    size = 4 * len(words)
    start = b.post(size * b.signature.warp_size)
    own = b.advance(b.outbox(), b.mul(b.lane, size))
    with b.aside():
        for at, word in enumerate(words):
            b.store(b.beyond(own, start + 4 * at), word, 4)

    def receiver(inbox: Reg) -> list[Reg]:
        results = []
        for lane in lanes:
            theirs = b.advance(inbox, b.mul(b.and_(lane, b.signature.warp_size - 1), size))
            for at, word in enumerate(words):
                results.append(b.load(b.beyond(theirs, start + 4 * at), "i32", 4))
                b.uses.origins[results[-1]] = [word]
        return results

    return receiver


def fold(b: Coroutine, word: Reg, members: Reg, combine: Callable[[Reg, Reg], Reg]) -> Receiver:
    """The result combines the words of the lanes that have a bit in `members`."""
    lanes = b.signature.warp_size
    start = b.post(4 * (lanes + 1))
    with b.aside():
        b.store(b.beyond(b.advance(b.outbox(), b.mul(b.lane, 4)), start), word, 4)

    def receiver(inbox: Reg) -> list[Reg]:
        def step(carried: list[Reg]) -> tuple[Reg, list[Reg]]:
            lane, so_far = carried
            theirs = b.load(b.beyond(b.advance(inbox, b.mul(lane, 4)), start), "i32", 4)
            counts = b.and_(b.any_bits(b.lshr(members, lane), 1), b.compare("ne", lane, b.lane))
            following = [b.add(lane, 1), b.select(counts, combine(so_far, theirs), so_far)]
            return b.compare("ult", following[0], lanes), following

        if members.const == (1 << lanes) - 1:
            with b.first_lane(), b.aside():
                b.store(b.beyond(inbox, start + 4 * lanes), b.repeat([b.i32(0), word], step)[1], 4)
            result = b.load(b.beyond(inbox, start + 4 * lanes), "i32", 4)
            b.uses.origins[result] = [word]
            return [result]
        return b.repeat([b.i32(0), word], step)[1:]

    return receiver


def ballot(b: Coroutine, predicate: Reg) -> Reg:
    vote = b.shl(b.resize(predicate, "i64"), b.resize(b.lane, "i64"))
    with b.aside():
        b.set(Warp, "votes", b.or_(b.get(Warp, "votes"), vote))
    b.wait(Wait.WARP)
    votes = b.get(Warp, "ballot", f"i{b.signature.warp_size}")
    b.uses.origins[votes] = [predicate]
    return votes


class MatrixRows(NamedTuple):
    """Where a lane's registers lie in the rows of 16 bytes that `ldmatrix` and `stmatrix` move.

    The bytes between a quad's lanes, and between quads; and in one matrix, the offset of each piece.
    """

    rows: int
    in_quad: int
    between_quads: int
    piece: str
    offsets: tuple[int, ...]

    def places(self, b: Coroutine, mailbox: Reg, start: int, count: int) -> list[Reg]:
        steps = b.mul(b.and_(b.lane, 3), self.in_quad), b.mul(b.lshr(b.lane, 2), self.between_quads)
        own = b.advance(mailbox, b.mul(b.lane, 4) if self.between_quads == _ROW else b.add(*steps))
        firsts = range(start, start + count * self.rows * _ROW, self.rows * _ROW)
        return [b.beyond(own, first + offset) for first in firsts for offset in self.offsets]

    def gives_address(self, b: Coroutine, count: int) -> Reg:
        return b.compare("ult", b.lane, count * self.rows)


#: By shape, and whether it is transposed.
MATRIX_ROWS = {
    ("m8n8", False): MatrixRows(8, 4, _ROW, "i32", (0,)),
    ("m8n8", True): MatrixRows(8, 2 * _ROW, 2, "i16", (0, _ROW)),
    ("m16n8", True): MatrixRows(8, 2 * _ROW, 1, "i8", (0, _ROW, 8, _ROW + 8)),
    ("m16n16", True): MatrixRows(
        16, 4 * _ROW, 1, "i8", tuple(_ROW * row + at for at in (0, 8) for row in range(4))
    ),
}


def load_matrices(b: Coroutine, address: Reg, count: int, rows: MatrixRows) -> Receiver:
    """Each lane fetches the row whose address it has, and then takes its pieces of all."""
    start = b.post(b.signature.warp_size * _ROW)
    pointer = b.twinned(b.ask(chip_memory.read_shared, address, _ROW, b.site, rows.gives_address(b, count)))
    own = b.advance(b.outbox(), b.mul(b.lane, _ROW))
    b.store(b.beyond(own, start), b.load(pointer, _ROW_TYPE, _ROW), _ROW)
    return lambda inbox: b.words(
        [b.load(place, rows.piece, 1) for place in rows.places(b, inbox, start, count)]
    )


def store_matrices(b: Coroutine, address: Reg, words: Sequence[Reg], rows: MatrixRows) -> Receiver:
    start = b.post(b.signature.warp_size * _ROW)
    for place, piece in zip(
        rows.places(b, b.outbox(), start, len(words)), b.words(words, rows.piece), strict=True
    ):
        b.store(place, piece, 1)

    def receiver(inbox: Reg) -> list[Reg]:
        b.stage(b.load(b.beyond(b.advance(inbox, b.mul(b.lane, _ROW)), start), _ROW_TYPE, _ROW))
        b.ask(chip_memory.write_shared, address, _ROW, b.site, rows.gives_address(b, len(words)))
        return []

    return receiver
