"""What `workbench run --profile` adds."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterable

from workbench.diagnose.launch import Launch
from workbench.errors import Error
from workbench.files import refuse_to_overwrite


def check_options(options: argparse.Namespace) -> None:
    """Before the script runs, which may take long."""
    if options.output and not options.profile:
        raise Error("-o writes the page of a profile: add --profile")
    if options.output:
        refuse_to_overwrite(options.output, [options.script])


def report(launches: Iterable[Launch], options: argparse.Namespace) -> None:
    """The first launch of each kernel that did not fail. One that cannot be profiled stops no other."""
    profiles = []
    for launch in (launch for launch in launches if not launch.error):
        try:
            profiles.append(launch.profile())
            print(f"{profiles[-1]!r}\n", flush=True)
        except Error as error:
            print(f"workbench: {launch.name} was not profiled: {error}", file=sys.stderr)
    if options.output:
        from workbench.widgets.profile_view import save_profiles

        save_profiles(profiles, options.output, [options.script])
