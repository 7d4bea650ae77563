"""Ops of our own, which passes make on the way to LLVM."""

from workbench.ir.ops.row import OpRow

ROWS = [
    OpRow("workbench.clear_bins", "bins:memdesc", "$bins attrs : type(bins)", writes="bins", exchange=True),
    # Counts are atomic, and `clear_bins` and `read_bins` hold the barriers round them, so they need no other.
    OpRow(
        "workbench.count_into_bins",
        "bins:memdesc, src:int_tensor, mask?=bools(src)",
        "$bins, $src{, $mask} attrs : type(bins), type(src)",
    ),
    OpRow(
        "workbench.read_bins",
        "bins:memdesc -> result:int_tensor",
        "$bins attrs : type(bins) -> type(result)",
        reads="bins",
        exchange=True,
    ),
]
