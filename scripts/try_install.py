"""Installs the package as a newcomer would, in a clean environment outside the checkout, and uses it.

    python -m scripts.try_install wheel binder
    python -m scripts.try_install wheel git --python python3.13

`wheel` and `binder` take the working tree, and `git` takes the last commit.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from tests.course.serving import jupyter_folders, served

ROOT = Path(__file__).parents[1]
SHIPPED = ("workbench", "notebooks")


class Environment:
    """A new virtual environment, and an empty folder to work in."""

    def __init__(self, python: str, home: Path) -> None:
        self.home, self.bin = home, home / "environment" / "bin"
        subprocess.run([python, "-m", "venv", self.bin.parent], check=True)
        path = os.pathsep.join([str(self.bin), os.environ["PATH"]])
        self.variables = jupyter_folders(home) | {"PATH": path, "PYTHONPATH": ""}

    def run(self, *command: str | Path, folder: Path | None = None) -> str:
        print("$", *command, flush=True)
        variables = os.environ | self.variables
        return subprocess.check_output(command, cwd=folder or self.home, env=variables, text=True)

    def install(self, *what: str | Path, folder: Path | None = None) -> None:
        self.run(
            "pip", "install", "--quiet", "--no-compile", "--disable-pip-version-check", *what, folder=folder
        )


def wheel(environment: Environment) -> None:
    environment.run("pip", "wheel", "--quiet", "--no-deps", ROOT)
    [built] = environment.home.glob("*.whl")
    packed = set(zipfile.ZipFile(built).namelist())
    missing = [name for name in files_in(*SHIPPED) if not {name, f"workbench/{name}"} & packed]
    assert not missing, f"the wheel lacks {missing}"
    environment.install(built)
    use(environment)


def git(environment: Environment) -> None:
    environment.install(f"git+{ROOT.as_uri()}")
    use(environment)


def binder(environment: Environment) -> None:
    """Has repo2docker plan the image, then does by hand the steps of that plan that are ours."""
    clone = environment.home / "clone"
    for name in files_in():
        (clone / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, clone / name)
    tool = Environment(sys.executable, environment.home / "tool")
    tool.install("jupyter-repo2docker")
    plan = tool.run("repo2docker", "--no-build", "--user-id=1000", "--user-name=reader", clone)
    python = (clone / "binder/runtime.txt").read_text().strip().removeprefix("python-")
    # The version is in the name of a lock file, with its dot escaped.
    for step in (python.replace(".", "-2e"), " src/ ", '-r "binder/requirements.txt"', "binder/postBuild"):
        _, found, plan = plan.partition(step)
        assert found, f"the plan lacks {step}, or has it too early"

    environment.install("--requirement", "binder/requirements.txt", folder=clone)
    environment.run("binder/postBuild", folder=clone)
    assert "notebooks/00_tour.ipynb" in environment.run("jupyter", "lab", "workspaces", "export")
    for name in ("00_tour.ipynb", "21_your_kernel.ipynb"):
        environment.run("jupyter", "execute", name, folder=clone / "notebooks")


def use(environment: Environment) -> None:
    """`workbench lab`, the tour, a lesson and `workbench report`."""
    home = environment.home
    with served(["workbench", "lab", "copy"], home, **environment.variables) as server:
        assert server.get("/api/contents", token=False)[0] == 403
        assert server.json("/api/contents/00_tour.ipynb")["type"] == "notebook"
        assert server.json("/api/contents/solutions/01_ssa.md")["content"]
    for name in ("00_tour.ipynb", "01_ssa.ipynb"):
        environment.run("jupyter", "execute", "--inplace", home / "copy" / name)
    assert "histogram equals NumPy: True" in (home / "copy/00_tour.ipynb").read_text("utf-8")

    example = environment.run(
        "python", "-c", "import workbench as wb; print(wb.example_path('gluon'))"
    ).strip()
    assert Path(example).resolve().is_relative_to(home.resolve())
    environment.run("workbench", "report", example, "-p", "resolve-auto-encodings", "-o", "report.html")
    assert (home / "report.html").read_text("utf-8").lower().startswith("<!doctype html>")


def files_in(*folders: str) -> list[str]:
    """The files that git does not ignore."""
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", *folders]
    listed = subprocess.check_output(command, cwd=ROOT, text=True)
    return [name for name in listed.split("\0") if (ROOT / name).is_file()]


def main() -> None:
    ways = {way.__name__: way for way in (wheel, git, binder)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("ways", nargs="+", choices=ways)
    parser.add_argument("--python", default=sys.executable, help="the interpreter to install for")
    options = parser.parse_args()
    for name in options.ways:
        with tempfile.TemporaryDirectory(prefix="workbench-") as home:
            environment = Environment(options.python, Path(home))
            ways[name](environment)
            print(f"{name} works on {environment.run('python', '--version').strip()}", flush=True)


if __name__ == "__main__":
    main()
