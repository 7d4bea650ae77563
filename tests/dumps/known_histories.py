"""Dump logs for which the creator of every `convert_layout` is known (see `marking_child.py`)."""

import re
from collections import Counter
from typing import NamedTuple

from workbench.dumps.loading import read_log

MARK = re.compile(r'( \{born = "\d+"\})|(, born = "\d+")|(born = "\d+", )')


class Score(NamedTuple):
    total: int = 0
    right: int = 0  # definite and right
    wrong: int = 0  # definite and wrong

    def __add__(self, other):
        return Score(*(a + b for a, b in zip(self, other, strict=True)))


def judge(marked_log):
    """For each conversion after each change: the pass, its line, its origin, and if it is right.

    The history is read from the log with the marks taken out. A clone carries its original's mark, so a pass
    that raised the number of conversions with one mark is also a right answer for them.
    """
    lines = marked_log.split("\n")
    running, number = [], -1
    for line in lines:
        number = int(line.split()[1]) if line.startswith("RUNNING ") else number
        running.append(number)
    plain = "\n".join("" if line.startswith("RUNNING ") else MARK.sub("", line) for line in lines)
    history = read_log(plain.encode(), "marked.log")

    def marks(snapshot):
        own = lines[snapshot.first_line - 1 :][: snapshot.printed.count("\n")]
        found = {
            index: re.search(r'born = "(\d+)"', line)
            for index, line in enumerate(own)
            if "ttg.convert_layout" in line
        }
        return {
            index: int(mark[1]) if mark else running[snapshot.first_line] for index, mark in found.items()
        }

    def number_of(record):
        """The top-level pass that was running just before the snapshot's header."""
        header = max(n for n in range(record.after.first_line) if lines[n].startswith("// -----//"))
        return running[header] - lines[header - 1].startswith("RUNNING ")

    numbers = {record: number_of(record) for record in history.passes if record.changed}
    cloners = set()
    for record, number in numbers.items():
        after = marks(record.after)
        grown = Counter(after.values()) - Counter(marks(record.before).values())
        cloners |= {(born, number) for born in grown}
        for line, born in after.items():
            origin = history.origins(record.after)[line]
            said = numbers.get(origin.created_by)
            yield record, line, origin, said == born or (born, said) in cloners


def score(verdicts):
    definite = [right for *_, origin, right in verdicts if origin.certain]
    return Score(len(verdicts), sum(definite), len(definite) - sum(definite))
