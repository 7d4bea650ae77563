import gzip
import runpy

import pytest

import workbench as wb
from tests import needs
from workbench.catalog import FOLDER


@pytest.mark.parametrize("name", wb.examples())
def test_an_example_loads_and_points_at_its_source(name):
    graph = wb.example(name).graph
    source = graph.ops("tt.load", "tt.descriptor_load", "ttg.async_copy_global_to_local")[0].source
    assert "load(" in (FOLDER / source.file).read_text().split("\n")[source.line - 1]


def test_the_examples_are_what_triton_prints():
    produced = runpy.run_path(str(FOLDER / "make.py"))["produce"](needs.triton_wheel("3.5"))
    assert set(produced) == set((FOLDER / "ir").iterdir())
    for path, text in produced.items():
        shipped = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        assert shipped.decode() == text, path.name
        assert 'loc("/' not in text


def test_an_unknown_example_lists_the_others():
    with pytest.raises(wb.Error, match="choose from add, histogram"):
        wb.example("../catalog")
    with pytest.raises(wb.Error, match="load_dump"):
        wb.example("matmul_dump")
