"""`workbench run`: a Python program, with each launch of a Triton kernel checked on the CPU."""

from __future__ import annotations

import argparse
import os
import sys
import traceback
from pathlib import Path
from types import ModuleType
from unittest import mock

from workbench.cli import intercepting, profiling
from workbench.diagnose.interception import MOST_KEPT_BYTES, intercept
from workbench.diagnose.launch import Launch
from workbench.errors import Error, Place
from workbench.files import refuse_to_overwrite


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--target", default="cuda:90", help="cuda:90 (the default), hip:gfx942...")
    parser.add_argument(
        "--configs", choices=("first", "all"), default="first", help=intercepting.CONFIGS_HELP
    )
    parser.add_argument(
        "--skip", action="append", default=[], metavar="KERNEL:CHECK", help=intercepting.SKIP_HELP
    )
    parser.add_argument("--bisect", action="store_true", help="name the pass that breaks each kernel")
    parser.add_argument("--profile", action="store_true", help="count each kernel's costs, and explain them")
    parser.add_argument("-o", "--output", metavar="PAGE", help="with --profile, also write an HTML page")
    parser.add_argument("--save", metavar="FILE", help="write the launch that fails, for wb.load_launch")
    parser.add_argument("script")
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="for the script")


def run(options: argparse.Namespace) -> int:
    if not os.path.isfile(options.script):
        raise Error("there is no such script", Place(options.script))
    if options.save:
        refuse_to_overwrite(options.save, [options.script])
    profiling.check_options(options)
    skip = intercepting.skips(options.skip)
    with intercept(
        options.target,
        configs=options.configs,
        skip=skip,
        keep=MOST_KEPT_BYTES * (options.bisect or options.profile),
    ) as launches:
        status = _run_script(options.script, options.arguments)
    # A fault counts even if the program caught it and went on.
    failed = [launch for launch in launches if launch.error]
    for text in dict.fromkeys(str(launch.error) for launch in failed):
        print(f"error: {text}", file=sys.stderr)
    if failed and options.save:
        failed[0].save(options.save)
    if not failed:
        count = sum(launch.count for launch in launches)
        kernels = f"{len(launches):,} kernel{'s' * (len(launches) != 1)}"
        print(f"workbench: no fault in {count:,} launch{'es' * (count != 1)} of {kernels}", file=sys.stderr)
    blamed = [_bisect(launch) for launch in failed[:1] or launches] if options.bisect else []
    if options.profile:
        profiling.report(launches, options)
    return 1 if failed or any(blamed) else status


def _bisect(launch: Launch) -> bool:
    """Whether a pass is to blame. A kernel that cannot be bisected does not keep the others from it."""
    try:
        bisection = launch.bisect()
    except Error as error:
        print(f"workbench: {launch.name} was not bisected: {error}", file=sys.stderr)
        return False
    print(repr(bisection))
    return bisection.culprit is not None


def _run_script(script: str, arguments: list[str]) -> int:
    """As `python script` would, down to the exit status."""
    path = os.path.abspath(script)
    main, usual = ModuleType("__main__"), sys.modules["__main__"]
    main.__file__, sys.modules["__main__"] = path, main
    try:
        with mock.patch.multiple(sys, argv=[script, *arguments], path=[os.path.dirname(path), *sys.path]):
            exec(compile(Path(path).read_bytes(), path, "exec", dont_inherit=True), vars(main))
    except SystemExit as leaving:
        if leaving.code is None or isinstance(leaving.code, int):
            return leaving.code or 0
        print(leaving.code, file=sys.stderr)
    except Error as error:
        if not (error.launch and error.launch.error is error):
            print(f"error: {error}", file=sys.stderr)
    except Exception as error:
        frames = error.__traceback__
        while frames and frames.tb_frame.f_code.co_filename != path:
            frames = frames.tb_next
        traceback.print_exception(type(error), error, frames)
    else:
        return 0
    finally:
        sys.modules["__main__"] = usual
    return 1
