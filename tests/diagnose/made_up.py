"""Histories of our own making, in which we choose what each pass does."""

import numpy as np

from workbench.dumps.loading import read_log

POINTERS = "tensor<256x!tt.ptr<f32>>"
FLOATS = "tensor<256xf32>"
COPY = f"""\
module {{
  tt.func public @scale(%x: !tt.ptr<f32>, %out: !tt.ptr<f32>) {{
    %two = arith.constant dense<2.000000e+00> : {FLOATS}
    %i = tt.make_range {{end = 256 : i32, start = 0 : i32}} : tensor<256xi32>
    %xs = tt.splat %x : !tt.ptr<f32> -> {POINTERS}
    %from = tt.addptr %xs, %i : {POINTERS}, tensor<256xi32>
    %outs = tt.splat %out : !tt.ptr<f32> -> {POINTERS}
    %to = tt.addptr %outs, %i : {POINTERS}, tensor<256xi32>
    %v = tt.load %from : {POINTERS} loc("scale.py":3:1)
    %w = arith.mulf %v, %two : {FLOATS}
    tt.store %to, %w : {POINTERS} loc("scale.py":4:1)
    tt.return
  }}
}}
"""


def with_ops(text, *ops):
    """The kernel with more ops at its end."""
    return text.replace("    tt.return", "".join(f"    {op}\n" for op in ops) + "    tt.return")


def history_of(first, **results):
    """Each keyword is a pass, with the text that it leaves. A dead constant makes each text another."""
    texts = [
        text.replace("    tt.return", f"    %mark = arith.constant {number} : i32\n    tt.return", 1)
        for number, text in enumerate([first, *results.values()])
    ]
    log = "".join(
        f"// -----// IR Dump Before Pass ({name}) ('builtin.module' operation) //----- //\n{text}\n"
        for name, text in zip([*results, "last"], texts, strict=True)
    )
    return read_log(log.encode(), "made_up.log")


def arrays():
    return np.arange(1, 257, dtype=np.float32), np.zeros(256, np.float32)
