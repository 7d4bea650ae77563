"""Fill the cache of the kernel set's IR: `python -m support.kernels [RELEASE...]`."""

import sys

from support.kernels import RELEASES, TARGETS, ir_texts

for release in sys.argv[1:] or RELEASES:
    for target in TARGETS:
        print(f"Triton {release}, {target}: {len(ir_texts(release, target))} kernels", flush=True)
