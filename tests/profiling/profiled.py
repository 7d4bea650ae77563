"""Profiles of kernels, and what Nsight Compute counted of the same launches."""

import json

import workbench as wb
from support.kernels.ptx import cache_folders
from tests import needs

#: From `python -m support.nsight`, on an H200 with Nsight Compute 2025.3.1.
COUNTS, TIMES = (
    json.loads((needs.CASES / "nsight" / f"{name}.json").read_text()) for name in ("counts", "times")
)
EXACT = [f"global_{way}_{unit}" for way in ("load", "store") for unit in ("requests", "sectors")]


def folder_of(case, release, among=()):
    """One child compiles all that it is among."""
    needs.triton_wheel(release)
    return cache_folders(release, "sm90", [case, *among])[case.name]


def profile_of(kernel, case, size=None, **options):
    launch = case.launch(size)
    profile = kernel[launch.grid](*launch.args, profile=True, **options)
    if not profile.sampled:
        launch.check()
    return profile


def tritons_profile(case, release="3.9", among=(), **options):
    return profile_of(wb.emulate(folder_of(case, release, among)), case, **options)


def assert_counts(profile, key, error=None):
    """The wavefronts are within 5%, or else off by the known `error`."""
    theirs, ours = COUNTS[key], profile.totals
    assert {name: ours[name] for name in EXACT} == {name: theirs[name] for name in EXACT}
    if error is None:
        assert abs(ours.shared_wavefronts - theirs["shared_wavefronts"]) <= 0.05 * theirs["shared_wavefronts"]
    else:
        assert round(100 * (ours.shared_wavefronts / theirs["shared_wavefronts"] - 1), 1) == error
