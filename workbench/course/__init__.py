"""What the notebooks share: ways to show, edit and run the examples, and the checks of the exercises."""

from workbench.course.exercise import Lesson
from workbench.course.experiments import (
    edit,
    saved_launches,
    show_lines,
    show_source,
    show_table,
    try_on_cpu,
    with_tile,
)

__all__ = [
    "Lesson",
    "edit",
    "saved_launches",
    "show_lines",
    "show_source",
    "show_table",
    "try_on_cpu",
    "with_tile",
]
