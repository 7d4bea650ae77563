"""Checks a reader's answers. Each lesson's checks are the public functions of its module in `checks/`."""

from __future__ import annotations

import importlib
import inspect
import pkgutil
import traceback
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from workbench.course import checks
from workbench.errors import Error


class Wrong(Exception):
    """What a check raises, with a hint."""


class Unanswered(Exception):
    """What a check raises when the reader's code is still the blank that they were given."""


class Verdict(NamedTuple):
    state: str
    text: str

    def __repr__(self) -> str:
        return f"{self.state}. {self.text}"


RIGHT, WRONG, UNANSWERED = "\N{CHECK MARK} Right", "\N{BALLOT X} Not yet", "\N{WHITE CIRCLE} Not answered"


class Lesson:
    """The exercises of one notebook. A check never raises because of an answer, so Run All goes on."""

    def __init__(self, name: str) -> None:
        lessons = [module.name for module in pkgutil.iter_modules(checks.__path__)]
        if name not in lessons:
            raise Error(f"there is no lesson {name!r}; choose from {', '.join(lessons)}")
        module = importlib.import_module(f"{checks.__name__}.{name}")
        self._checks: dict[str, Callable[[Any], str]] = {
            exercise: check
            for exercise, check in vars(module).items()
            if inspect.isfunction(check) and check.__module__ == module.__name__ and exercise[0] != "_"
        }
        self._states = dict.fromkeys(self._checks, UNANSWERED)

    def check(self, exercise: str, answer: Any) -> Verdict:
        """Say whether the answer is right, and give a hint if it is not."""
        if exercise not in self._checks:
            raise Error(f"this lesson has no exercise {exercise!r}; it has {', '.join(self._checks)}")
        try:
            verdict = Verdict(RIGHT, self._checks[exercise](answered(answer)))
        except Unanswered:
            verdict = Verdict(UNANSWERED, "Write your answer in place of the dots, and run the cell again.")
        except Wrong as hint:
            verdict = Verdict(WRONG, f"Hint: {hint}")
        except Error as error:
            verdict = Verdict(WRONG, f"Hint: the compiler refuses your answer, and says why.\n{error}")
        except Exception as failure:
            verdict = Verdict(WRONG, f"Hint: {_explain(failure, answer)}")
        self._states[exercise] = verdict.state
        return verdict

    def __repr__(self) -> str:
        return "\n".join(f"{state}: {exercise}" for exercise, state in self._states.items())


def _explain(failure: Exception, answer: Any) -> str:
    """A failure in the reader's function has a line to point at. Any other is the wrong kind of answer."""
    raised = f"{type(failure).__name__}: {failure}"
    own_file = answer.__code__.co_filename if inspect.isfunction(answer) else None
    frames = [frame for frame in traceback.extract_tb(failure.__traceback__) if frame.filename == own_file]
    if frames:
        return f"line {frames[-1].lineno} of your cell, `{frames[-1].line}`, raised {raised}"
    return f"that is not the kind of answer that the exercise asks for. Trying it raised {raised}"


def answered(answer: Any) -> Any:
    """The answer, unless it is a blank: the dots, or what a function gives that has only the dots in it."""
    parts = answer.values() if isinstance(answer, dict) else answer if isinstance(answer, tuple) else ()
    if answer is None or any(part is ... for part in (answer, *parts)):
        raise Unanswered
    return answer


def expect(answer: Any, right: Any, hint: str, slips: Mapping[Any, str] | None = None) -> None:
    """Compare with the right answer. `slips` has better hints for the wrong answers that are likely."""
    if answer != right:
        raise Wrong(next((why for slip, why in (slips or {}).items() if answer == slip), hint))


def attribute(kind: str, fields: Mapping[str, Any]) -> str:
    """The text of an encoding whose fields the reader filled in."""
    spelt = (
        f"{name} = {list(value) if isinstance(value, tuple) else value}" for name, value in fields.items()
    )
    return f"#ttg.{kind}<{{{', '.join(spelt)}}}>"
