"""The rows of a run as a Markdown table and as a plot."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from benchmarks.harness import Measurement

HEADER = "| Work | Size | Ours | Peer | Peer / ours | Goal | |\n|---|---|--:|---|--:|---|---|"
SCALES = {
    "s": [(1, " s"), (1e-3, " ms"), (1e-6, " us")],
    "B": [(1e6, " MB"), (1e3, " KB"), (1, " B")],
    "x": [(1, "x")],
}


def quantity(amount: float, unit: str) -> str:
    scale, name = next((step for step in SCALES[unit] if amount >= step[0]), SCALES[unit][-1])
    return f"{float(f'{amount / scale:.3g}'):g}{name}"


def table_line(row: Measurement) -> str:
    peer = "" if row.peer is None else f"{quantity(row.peer, row.unit)} ({row.peer_name})"
    ratio = "" if row.ratio is None else quantity(row.ratio, "x")
    goal = (
        f"at least {row.target:.3g}x"
        if row.target
        else f"at most {quantity(row.limit, row.unit)}"
        if row.limit
        else ""
    )
    verdict = "" if row.margin is None else "met" if row.margin >= 1 else "MISSED"
    return f"| {' | '.join([row.work, row.size, quantity(row.ours, row.unit), peer, ratio, goal, verdict])} |"


def plot(results: Mapping[str, Sequence[Measurement]], path: Path) -> None:
    """A bar for each row with a goal. It starts at the goal: right is better, left is a miss."""
    from matplotlib.figure import Figure

    bars = [
        (f"{topic}: {row.work}, {row.size}", row.margin)
        for topic, rows in results.items()
        for row in rows
        if row.margin is not None
    ]
    figure = Figure(figsize=(11, 1.2 + 0.22 * len(bars)), layout="constrained")
    axes = figure.subplots()
    for place, (_, margin) in enumerate(bars):
        axes.barh(place, margin - 1, left=1, color="#0072b2" if margin >= 1 else "#d55e00")
    axes.set_yticks(range(len(bars)), [label for label, _ in bars], fontsize=8)
    axes.axvline(1, color="black", linewidth=1)
    axes.set(xscale="log", xlabel="times better than the goal", ylim=(len(bars), -1))
    figure.savefig(path, dpi=110)
