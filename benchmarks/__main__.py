"""Run the benchmarks: `python -m benchmarks [TOPIC...]`. The exit status is 1 on a miss or a failure."""

import argparse
import importlib
import os
import platform
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path

from benchmarks import report
from benchmarks.harness import CPU_CLOCK, Measurement
from support.wheels import ROOT, Unavailable

FOLDER = Path(__file__).parent
FAILED = "FAILED with "


def topics() -> list[str]:
    return sorted(path.stem for path in FOLDER.glob("*.py") if "\ndef rows(" in path.read_text("utf-8"))


def run(topic: str, rows: list[Measurement]) -> Iterator[str]:
    """The lines of one topic's section, each as soon as it is measured."""
    yield f"\n## {topic}\n"
    try:
        for row in importlib.import_module(f"benchmarks.{topic}").rows():
            if not rows:
                yield report.HEADER
            rows.append(row)
            yield report.table_line(row)
    except Unavailable as reason:
        yield f"\nNot measured: {reason}."
    except Exception as error:  # a wrong result in one topic must not cost the figures of the others
        traceback.print_exc()
        yield f"\n{FAILED}{type(error).__name__}: {error}"


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks", description="Time workbench beside its peers.")
    parser.add_argument(
        "topics", nargs="*", metavar="TOPIC", help=f"any of {', '.join(topics())} (default: all)"
    )
    parser.add_argument("--cpu-time", action="store_true", help="count processor time, for a busy machine")
    parser.add_argument(
        "--out", type=Path, default=ROOT / "build" / "benchmarks", help="folder for the results"
    )
    options = parser.parse_args()
    if unknown := set(options.topics) - set(topics()):
        parser.error(f"no topic {', '.join(sorted(unknown))}; choose from {', '.join(topics())}")
    if options.cpu_time:
        os.environ[CPU_CLOCK] = "1"

    clock = "processor" if options.cpu_time else "wall-clock"
    lines = [
        f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}, {clock} time"
    ]
    print(lines[0])
    results: dict[str, list[Measurement]] = {topic: [] for topic in options.topics or topics()}
    for topic, rows in results.items():
        for line in run(topic, rows):
            print(line, flush=True)
            lines.append(line)

    options.out.mkdir(parents=True, exist_ok=True)
    (options.out / "results.md").write_text("\n".join(lines) + "\n", "utf-8")
    report.plot(results, options.out / "results.png")
    margins = [row.margin for rows in results.values() for row in rows if row.margin is not None]
    missed = sum(margin < 1 for margin in margins)
    print(
        f"\n{len(margins) - missed} of {len(margins)} goals met. The table and the plot are in {options.out}."
    )
    return 1 if missed or any(FAILED in line for line in lines) else 0


if __name__ == "__main__":
    sys.exit(main())
