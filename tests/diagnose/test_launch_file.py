"""A saved launch that is not as it was written is refused, before any kernel can run on it."""

import json
import zipfile

import pytest

import workbench as wb
from tests.needs import CASES

#: The first launch of `programs/read_back.py`, by Triton 3.6. Every later workbench must open it.
SAVED = CASES / "saved" / "read_back_format_1.launch"


def rewritten(path, change):
    with zipfile.ZipFile(SAVED) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    index = json.loads(members["launch.json"])
    change(index, members)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in (members | {"launch.json": json.dumps(index)}).items():
            archive.writestr(name, content)
    return path


def view(*fields):
    return lambda index, _: index["arguments"][0].__setitem__(1, {"view": fields})


def test_format_1_runs_here_and_survives_being_saved_again(tmp_path):
    wb.load_launch(SAVED).save(tmp_path / "again")
    launch = wb.load_launch(tmp_path / "again")
    assert (launch.name, launch.grid, launch.constants) == (
        "scale_then_read_earlier",
        (1, 1, 1),
        {"N": "512"},
    )
    assert launch.arguments["buf"].tolist() == [*range(512)] and not launch.arguments["dst"].any()
    assert "tritongpu-coalesce" in [record.name for record in launch.history.passes]
    with pytest.raises(wb.Error, match=r"^read_back.py:11:\d+: .* in a race") as raised:
        launch.run()
    assert raised.value.launch is launch


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda index, _: index.update(version=2), "has version 2 of the format, and this workbench reads 1"),
        (lambda index, _: index.update(format="wheel"), "its format is 'wheel'"),
        (lambda index, _: index.update(grid=[1]), "not enough values"),
        (lambda index, _: index.update(skip=["everything"]), "no check 'everything'"),
        (lambda index, _: index.update(pointers=[[[0, 2044], [0, 0]]]), "size of buffer"),
        (lambda _, members: members.pop("kernel.ttgir"), "ttgir"),
        (lambda _, members: members.update({"buffer.0": b"", "buffer.1": b""}), "buffer"),
        (view([0, 0], "float32", [513], [4]), "size of buffer"),
        (view([0, 0], "float32", [2], [-4]), "size of buffer"),
        (view([-1, 0], "float32", [1], [4]), "outside its buffer"),
        (view([0, 0], "O", [1], [8]), "does not hold numbers"),
    ],
)
def test_a_changed_file_is_refused(change, cause, tmp_path):
    with pytest.raises(wb.Error, match=cause) as raised:
        wb.load_launch(rewritten(tmp_path / "changed", change))
    assert raised.value.file == str(tmp_path / "changed")


def test_what_is_no_launch_is_refused(tmp_path):
    (tmp_path / "cut").write_bytes(SAVED.read_bytes()[:-100])
    for name, cause in ("cut", "is not a launch"), ("absent", "cannot be read"), ("", "cannot be read"):
        with pytest.raises(wb.Error, match=cause):
            wb.load_launch(tmp_path / name)
