"""`wb.Workbench`: the stepper, with controls that load IR, run passes and compile."""

from __future__ import annotations

import io
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

import traitlets

import workbench
from workbench import catalog
from workbench.dumps.loading import open_path, open_text
from workbench.errors import Error
from workbench.hardware import GPUS
from workbench.ir.module import Module
from workbench.passes.driver import on_step
from workbench.passes.registry import pass_names
from workbench.passes.step import Step
from workbench.passes.trace import Trace
from workbench.reading import check_size, unpacked
from workbench.widgets.questions import Question, topic
from workbench.widgets.stepper import Stepper
from workbench.widgets.subject import Subject, subject_of
from workbench.widgets.text_subjects import Unreadable

TARGETS = ("cpu", *(name for name, gpu in GPUS.items() if gpu.compiles))
#: What an example is there to show.
EXAMPLE_PASSES = {
    "gluon": "resolve-auto-encodings allocate-shared-memory",
    "matmul_gfx950": "update-async-wait-count allocate-shared-memory",
    "matmul_sm100_unpipelined": "assign-latencies",
}
SECONDS_BETWEEN_REPORTS = 0.1


class Stopped(BaseException):
    """Not an `Exception`, which the driver would report as a fault of the pass."""


class Workbench(Stepper):
    """All the views in one, with a picker for the examples, upload, a paste box, passes and a target.

    `start` is an example's name, a module or a trace. `module` is what was last loaded, and `result` the
    trace or the kernel that is shown.
    """

    controls = traitlets.Dict().tag(sync=True)
    choices = traitlets.Dict().tag(sync=True)

    def __init__(
        self,
        start: str | Module | Trace = "gluon",
        passes: Sequence[str] | str | None = None,
        target: str = "",
        *,
        height: int = 760,
    ) -> None:
        self._example = start if isinstance(start, str) else ""
        self._received = bytearray()
        self._request: str | None = None
        #: The dump from which `module` was taken, and the position in it.
        self._left: tuple[Subject, list[Any]] | None = None
        if passes is None:
            passes = EXAMPLE_PASSES.get(self._example, "")
        listed = passes if isinstance(passes, str) else " ".join(passes)
        loaded = _example(start) if isinstance(start, str) else start
        self.module = loaded if isinstance(loaded, Module) else None
        self.result = _outcome(loaded, listed, target) if isinstance(loaded, Module) else loaded
        examples = [[name, row.title] for name, row in catalog.CATALOG.items()]
        super().__init__(
            subject_of(self.result),
            height=height,
            controls={
                "examples": examples,
                "passes": pass_names(),
                "targets": list(dict.fromkeys([*TARGETS, *filter(None, [target])])),
            },
            choices={"example": self._example, "passes": listed, "target": target, "back": ""},
        )

    def answerers(self) -> tuple[object, ...]:
        return self, *super().answerers()

    @topic
    def receive(self, start: int, size: int, part: memoryview | bytes = b"") -> None:
        check_size(size, "the upload")
        self._received[start:] = part

    @topic
    def stop(self) -> None:
        """The worker ends at its next step. Whatever it finishes meanwhile is dropped."""
        request, self._request = self._request, None
        if request:
            self.send({"id": request, "error": "Stopped."})

    def _respond(self, request: str, question: Question) -> None:
        """Long work goes to a thread, so that the kernel can go on answering, and can hear `stop`."""
        jobs: dict[str, Callable[..., Callable[[], None]]] = {
            "open_example": self._open_example,
            "open_received": self._open_received,
            "run": self._run,
            "go_back": self._go_back,
        }
        name, *arguments = question
        if name not in jobs:
            return super()._respond(request, question)
        self._request = request
        threading.Thread(
            target=self._work, args=(request, lambda: jobs[name](*arguments)), daemon=True
        ).start()

    def _work(self, request: str, job: Callable[[], Callable[[], None]]) -> None:
        steps, reported = 0, 0.0

        def report(step: Step | None = None) -> None:
            nonlocal steps, reported
            steps += 1
            if self._request != request:
                raise Stopped
            if step and time.monotonic() - reported > SECONDS_BETWEEN_REPORTS:
                reported = time.monotonic()
                self.send({"id": request, "progress": f"{step.pass_name}: {steps:,} steps"})

        def finish() -> None:
            show = job()
            report()
            show()

        on_step.set(report)
        try:
            self._reply(request, finish)
        except Stopped:
            return

    def _open_example(self, name: str) -> Callable[[], None]:
        loaded, passes = _example(name), EXAMPLE_PASSES.get(name, "")
        result = _outcome(loaded, passes, "") if isinstance(loaded, Module) else loaded
        return lambda: self._open(loaded, result, subject_of(result), example=name, passes=passes, target="")

    def _open_received(self, name: str, passes: str, target: str) -> Callable[[], None]:
        """The passes and the target stay chosen, for the next Run."""
        data, self._received = bytes(self._received), bytearray()
        text, choices = "", {"example": "", "passes": passes, "target": target}
        try:
            text = unpacked(io.BufferedReader(io.BytesIO(data)), name).decode("utf-8", "replace")
            loaded = open_text(text, file=name.removesuffix(".gz"))
            result = loaded.run() if isinstance(loaded, Module) else loaded
            return lambda: self._open(loaded, result, subject_of(result), **choices)
        except Error as error:
            unreadable, failure = Unreadable(name, text, error), error

        def show() -> None:
            self._open(None, None, unreadable, **choices)
            raise failure

        return show

    def _open(self, loaded: Module | Trace | None, result: Any, subject: Subject, **choices: str) -> None:
        self.module, self.result, self._left = loaded if isinstance(loaded, Module) else None, result, None
        self._show(subject, choices)

    def _run(self, passes: str, target: str, position: list[Any]) -> Callable[[], None]:
        """With a dump open, the passes run on the snapshot that is shown. `self.position` may lag."""
        if self.result is None:
            raise Error("there is no IR to run: choose an example, or upload or paste some")
        module = self.module or Module(self.subject.module(position[0]).graph)
        failure = None
        try:
            result = _outcome(module, passes, target)
        except Error as error:
            if error.trace is None:
                raise
            # Every pass ran, as when shared memory overflows: the trace shows why.
            result, failure = error.trace, error

        def show() -> None:
            if self.module is None:
                self._left = self.subject, position
            self.module, self.result = module, result
            panel = None if failure else self.panel
            self._show(subject_of(result), {"passes": passes, "target": target}, panel=panel)
            if failure:
                raise failure

        return show

    def _go_back(self) -> Callable[[], None]:
        if self._left is None:
            raise Error("there is nothing to go back to")
        subject, position = self._left

        def show() -> None:
            self.module, self.result, self._left = None, subject.trace, None
            self._show(subject, {}, position)

        return show

    def _show(
        self,
        subject: Subject,
        choices: dict[str, str],
        position: list[Any] | None = None,
        panel: str | None = None,
    ) -> None:
        position = position or subject.position_of(None, None)
        self.subject = subject
        with self.hold_sync():
            self.panel = panel
            self.scene, self.position, self.selected = self._scene(position), position, None
            self.choices = self.choices | choices | {"back": self._left[0].title if self._left else ""}


def _example(name: str) -> Module | Trace:
    return catalog.example(name) if name in catalog.examples() else open_path(catalog.example_path(name))


def _outcome(module: Module, passes: str, target: str) -> Any:
    """A trace or a kernel. If a pass fails, the trace up to the failure, which shows the error."""
    listed = [passes] if passes.strip(" ,") else []
    try:
        if target:
            return workbench.compile(module, target, passes=listed)
        return module.run(*listed)
    except Error as error:
        if error.trace is None or error.trace.error is None:
            raise
        return error.trace
