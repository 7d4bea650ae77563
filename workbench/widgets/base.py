"""What all widgets share: answering the front end, and leaving a picture in the saved notebook."""

from __future__ import annotations

import uuid
from collections.abc import Callable
from typing import Any

import anywidget
import traitlets
from IPython.display import display, update_display

from workbench.errors import Error
from workbench.widgets.cells import note_shown
from workbench.widgets.fallback import Picture
from workbench.widgets.questions import Json, Question, answer, to_json

WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"


class View(anywidget.AnyWidget):
    #: What the view first draws, as JSON: one string travels much faster than nested lists.
    scene = traitlets.Unicode().tag(sync=True)
    height = traitlets.Int(min=240).tag(sync=True)
    picture_id = traitlets.Unicode().tag(sync=True)
    pictures_asked = traitlets.Int().tag(sync=True)

    def __init__(self, **traits: Any) -> None:
        super().__init__(picture_id=uuid.uuid4().hex, **traits)
        self.on_msg(self._on_message)

    def picture(self) -> Picture:
        raise NotImplementedError

    def answerers(self) -> tuple[object, ...]:
        """The objects whose topics the front end may ask about."""
        return ()

    def after_cell(self) -> None:
        """Catch up with whatever a cell has done since the view was shown."""

    @traitlets.observe("pictures_asked")
    def _keep_picture(self, _change: object) -> None:
        """Make the still picture show what the reader now sees."""
        update_display(self.picture().bundle(self.picture_id), raw=True, display_id=self.picture_id)

    def close(self) -> None:
        """Jupyter lets go of the view. Whoever still holds it can show it again, under a new id."""
        super().close()
        self._model_id = None
        self.__dict__.pop("_repr_mimebundle_", None)

    def _on_message(self, _widget: object, message: dict[str, Any], buffers: list[memoryview]) -> None:
        self._respond(message["id"], [*message["question"], *buffers])

    def _respond(self, request: str, question: Question) -> None:
        self._reply(request, lambda: answer(question, *self.answerers()))

    def _reply(self, request: str, work: Callable[[], Json]) -> None:
        try:
            self.send({"id": request}, [to_json(work()).encode()])
        except Error as error:
            self.send({"id": request, "error": str(error)})
        except Exception as error:
            self.send({"id": request, "error": f"A fault in workbench: {type(error).__name__}: {error}"})
            raise

    def _repr_mimebundle_(self, **options: Any) -> Any:
        self.open()
        data, metadata = super()._repr_mimebundle_(**options) or ({}, {})
        return data | self.picture().bundle(self.picture_id), metadata

    def _ipython_display_(self) -> None:
        """Two outputs, since Jupyter shows no fallback for a widget whose kernel has gone.

        Each hides the other: a live widget hides its picture, and the picture hides a widget that is dead.
        """
        data, metadata = self._repr_mimebundle_()
        display({WIDGET_VIEW: data.pop(WIDGET_VIEW), "text/plain": ""}, metadata=metadata, raw=True)
        display(data, raw=True, display_id=self.picture_id)
        note_shown(self)
