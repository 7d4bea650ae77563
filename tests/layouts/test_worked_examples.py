"""The examples in the docstrings of the layout algebra."""

import doctest
import importlib

import pytest

MODULES = "cga conversion gf2 inference linear memory reduction registers scratch tiling"


@pytest.mark.parametrize("name", MODULES.split())
def test_the_examples_give_what_they_show(name):
    """Each docstring may use the names that the module's own docstring defines."""
    module = importlib.import_module(f"workbench.layouts.{name}")
    introduction, *others = doctest.DocTestFinder(exclude_empty=False).find(module)
    runner = doctest.DocTestRunner(verbose=False)
    runner.run(introduction, clear_globs=False)
    for docstring in others:
        docstring.globs |= introduction.globs
        runner.run(docstring)
    assert runner.tries > 0 and runner.failures == 0
