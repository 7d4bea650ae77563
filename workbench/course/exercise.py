"""Checks a reader's answers. Each lesson's checks are the public functions of its module in `checks/`."""

from __future__ import annotations

import ast
import importlib
import inspect
import pkgutil
import textwrap
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from workbench.course import checks
from workbench.errors import Error
from workbench.passes.user_code import quoted, raised_at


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
            verdict = Verdict(RIGHT, self._checks[exercise](_answered(answer)))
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
    if inspect.isfunction(answer) and (line := raised_at(failure, answer.__code__.co_filename)):
        return f"{quoted(f'line {line.line} of your cell', line).text} raised {raised}"
    return f"that is not the kind of answer that the exercise asks for. Trying it raised {raised}"


def _answered(answer: Any) -> Any:
    """The answer, unless it still has the dots in it."""
    parts = (
        answer.values() if isinstance(answer, dict) else answer if isinstance(answer, tuple | list) else ()
    )
    if any(part is ... for part in (answer, *parts)) or is_blank(answer):
        raise Unanswered
    if answer is None:
        raise Wrong("your answer is None, which is what print gives. Assign the value itself.")
    return answer


def is_blank(function: Any, given: int = 0) -> bool:
    """Whether a function still has its dots, and only the `given` number of other statements."""
    try:
        tree = ast.parse(textwrap.dedent(inspect.getsource(function)))
    except (OSError, TypeError, SyntaxError):
        return False
    _, *statements = (node for node in ast.walk(tree) if isinstance(node, ast.stmt))
    bare = [
        node.value.value
        for node in statements
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    ]
    return ... in bare and len(statements) - len(bare) <= given


def call(function: Any, *arguments: Any) -> Any:
    """What the reader's function returns. It gets copies, which it is free to change."""
    result = function(*map(_copied, arguments))
    if result is None:
        raise Wrong(
            "your function gives None. It must `return` its result on every path: print only shows it."
        )
    return _answered(result)


def _copied(data: Any) -> Any:
    """`deepcopy` would copy a value of the IR too, and the copy would not equal it."""
    if isinstance(data, dict):
        return {key: _copied(item) for key, item in data.items()}
    return type(data)(map(_copied, data)) if isinstance(data, list | set | tuple) else data


def expect(answer: Any, right: Any, hint: str, slips: Mapping[Any, str] | None = None) -> None:
    """Compare with the right answer. `slips` has better hints for the wrong answers that are likely."""
    if answer != right:
        raise Wrong(next((why for slip, why in (slips or {}).items() if answer == slip), hint))


def pair(answer: Any, form: str) -> tuple[Any, Any]:
    if not isinstance(answer, tuple | list) or len(answer) != 2:
        raise Wrong(f"give a pair, {form}, and not {answer!r}.")
    return answer[0], answer[1]


def attribute(kind: str, fields: Mapping[str, Any]) -> str:
    """The text of an encoding whose fields the reader filled in."""
    spelt = (
        f"{name} = {list(value) if isinstance(value, tuple) else value}" for name, value in fields.items()
    )
    return f"#ttg.{kind}<{{{', '.join(spelt)}}}>"
