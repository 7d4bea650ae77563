"""Which release of Triton a text came from, and what each release calls things.

IR does not name its release. Each construct that only some releases write is a hint, and the guess is a
release that fits them all.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache

from workbench.errors import Error
from workbench.layouts import RELEASES, releases_of

#: Where several releases fit: the one that our passes follow, and then the newest.
_PREFERRED = ("3.5", *reversed(RELEASES))

_SPELLINGS = (
    (re.compile(r"!tt\.tensordesc<\s*tensor"), "3.4-3.7"),
    (re.compile(r"!tt\.tensordesc<\s*\d"), "3.8+"),
    (re.compile(r"!tt\.ptr<\s*tensor"), "3.4-3.7"),
    (re.compile(r"!tt\.ptr<\w+,\s*\d"), "3.4-3.8"),
    (re.compile(r'!tt\.ptr<\w+,\s*"'), "3.9+"),
    (re.compile(r"amdgpu\.use_padded"), "3.4-3.5"),
    (re.compile(r"amdg\.use_padded"), "3.6+"),
    (re.compile(r'loc\("\w+"\('), "3.5+"),
)
#: What a release's front end tends to write, though every release reads it. These only break ties.
_HABITS = (
    (re.compile(r'#loc = loc\("[^"\n]*\.py":\d+:0\)'), "3.4-3.7"),
    (re.compile(r'#loc = loc\("[^"\n]*\.py":\d+:[1-9]'), "3.8+"),
    (re.compile(r"loc\(\"[^\"\n]*\.py\":\d+:0\)\) attributes \{noinline"), "3.4-3.4"),
    (re.compile(r'"ttng\.two-ctas" = false'), "3.9+"),
)
#: An encoding with no other inside it.
_ENCODING = re.compile(r"#(?:ttn?g\.(?!slice|dot_op)\w+<[^<>#]*+>|gluon\.\w+)")


@cache
def span(written: str) -> frozenset[str]:
    """The releases meant by `3.6+`, `3.4-3.7`, `never`, or nothing at all."""
    first, _, last = written.rstrip("+").partition("-")
    return frozenset(release for release in RELEASES if first <= release <= (last or RELEASES[-1]))


def check_release(release: object) -> str:
    """`3.5` for 3.5, "3.5" and "3.5.1"."""
    short = ".".join(str(release).split(".")[:2])
    if short not in RELEASES:
        raise Error(f"unknown release of Triton '{release}': use one of {', '.join(RELEASES)}")
    return short


def hints_in(code: str) -> list[frozenset[str]]:
    """What the spellings of types, encodings and locations say about the release. Ops add their own hints."""
    hints = [span(releases) for pattern, releases in _SPELLINGS if pattern.search(code)]
    for encoding in set(_ENCODING.findall(code)):
        with suppress(Error):  # It is inside a string, or the reader would have refused it.
            hints.append(releases_of(encoding))
    return hints


def best_fits(hints: Iterable[frozenset[str]]) -> tuple[str, ...]:
    """The releases that fit the most hints."""
    votes = Counter(release for hint in set(hints) for release in hint)
    most = max(votes.values(), default=0)
    return tuple(release for release in RELEASES if votes[release] == most)


def guess(candidates: Sequence[str], text: str) -> str:
    """The likeliest of the releases that a text fits."""
    from_front_end = len(candidates) > 1 and "noinline = " in text
    habits = [span(releases) for pattern, releases in _HABITS if from_front_end and pattern.search(text)]
    return min(
        candidates, key=lambda each: (sum(each not in habit for habit in habits), _PREFERRED.index(each))
    )
