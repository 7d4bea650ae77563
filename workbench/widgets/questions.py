"""How the front end asks for data. A question is a method's name and arguments; the answer is JSON."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from workbench.collector import collector_paused
from workbench.errors import Error

Json = Any
Question = Sequence[Json]
Method = TypeVar("Method", bound=Callable[..., Json])


def topic(method: Method) -> Method:
    """Let the front end call this method. It can call no other."""
    method.is_topic = True  # type: ignore[attr-defined]
    return method


def answer(question: Question, *answerers: object) -> Json:
    name, *arguments = question
    for answerer in answerers:
        method = getattr(answerer, name, None)
        if getattr(method, "is_topic", False):
            with collector_paused():
                return method(*arguments)  # type: ignore[misc]
    raise Error(f"this view cannot answer {name!r}")


def to_json(data: Json) -> str:
    return json.dumps(data, separators=(",", ":"), check_circular=False, allow_nan=False)
