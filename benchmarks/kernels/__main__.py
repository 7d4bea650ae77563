"""Fill the cache of the kernel set's IR: `python -m benchmarks.kernels [RELEASE...]`."""

import sys

from benchmarks.kernels import RELEASES, TARGETS, ir_texts

for release in sys.argv[1:] or RELEASES:
    for target in TARGETS:
        print(f"Triton {release}, {target}: {len(ir_texts(release, target))} kernels", flush=True)
