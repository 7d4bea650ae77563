"""`workbench lab`: the working copy, and the server."""

import json
import sys

from support.notebooks import NOTEBOOKS, ROOT
from tests.course.serving import served
from workbench.cli import main


def test_it_copies_the_notebooks_and_their_solutions(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["lab", "--copy-only"]) == 0
    for shipped in [*NOTEBOOKS, *(ROOT / "notebooks/solutions").glob("*.md")]:
        copy = tmp_path / "workbench-notebooks" / shipped.relative_to(ROOT / "notebooks")
        assert copy.read_bytes() == shipped.read_bytes()


def test_it_keeps_edits_and_restores_what_was_deleted(tmp_path, capsys):
    folder = tmp_path / "my course" / "week 1"
    main(["lab", str(folder), "--copy-only"])
    (folder / "00_tour.ipynb").write_text("my edits")
    (folder / "01_ssa.ipynb").unlink()
    (folder / "02_layouts.ipynb").unlink()
    (folder / "02_layouts.ipynb").symlink_to(tmp_path / "moved away")

    assert main(["lab", str(folder), "--copy-only"]) == 0
    assert (folder / "00_tour.ipynb").read_text() == "my edits"
    assert (folder / "01_ssa.ipynb").read_bytes() == NOTEBOOKS[1].read_bytes()
    assert not (tmp_path / "moved away").exists()
    assert "copied 1 " in capsys.readouterr().out


def test_it_names_a_bad_folder_or_port(tmp_path, capsys):
    (tmp_path / "file").touch()
    assert main(["lab", str(tmp_path / "file")]) == 1
    assert "this is a file" in capsys.readouterr().err
    assert main(["lab", str(tmp_path), "--port=70000"]) == 1
    assert "not 70000" in capsys.readouterr().err


def test_the_readers_own_jupyter_settings_change_neither_access_nor_kernel(tmp_path):
    settings = {"ServerApp": {"ip": "localhost", "token": ""}, "IdentityProvider": {"token": ""}}
    other_python = {"argv": ["another-python"], "display_name": "Another", "language": "python"}
    for name, content in [
        ("config/jupyter_server_config.json", settings),
        ("data/kernels/python3/kernel.json", other_python),
    ]:
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(json.dumps(content))

    command = [sys.executable, "-m", "workbench", "lab", "a folder"]
    with served(command, tmp_path, PYTHONPATH=str(ROOT), JUPYTER_PREFER_ENV_PATH="0") as server:
        assert server.get("/api/contents", token=False)[0] == 403
        assert server.get("/")[1].partition("?")[0].endswith("/lab/tree/00_tour.ipynb")
        assert server.json("/api/contents/00_tour.ipynb")["type"] == "notebook"
        assert server.json("/api/kernelspecs")["kernelspecs"]["python3"]["spec"]["argv"][0] == sys.executable
        [record] = (tmp_path / "runtime").glob("jpserver-*.json")
        assert json.loads(record.read_text())["hostname"] == "127.0.0.1"
