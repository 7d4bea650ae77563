"""Liger-Kernel's ops, each beside the same in plain torch."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from liger_kernel.transformers import functional as liger
from torch.nn import functional as plain


class Op(NamedTuple):
    """Each letter of `inputs` is an argument: see `inputs_of`."""

    inputs: str
    theirs: Callable
    reference: Callable


def _rms(x, weight):
    return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + 1e-6) * weight


def _heads(x):
    return x.view(1, len(x), -1, 64).transpose(1, 2)


def _angles(x):
    angles = torch.arange(len(x) * 32.0, device=x.device).view(1, -1, 32).repeat(1, 1, 2)
    return angles.cos(), angles.sin()


def _rotated(x):
    (cos, sin), heads = _angles(x), _heads(x)
    return heads * cos + torch.cat([-heads[..., 32:], heads[..., :32]], -1) * sin


def _jsd(log_q, log_p):
    log_mean = ((log_q.exp() + log_p.exp()) / 2).log()
    return sum((each.exp() * (each - log_mean)).sum() for each in (log_q, log_p)) / 2 / len(log_q)


def _sparsemax(x):
    sums = x.sort(descending=True).values.cumsum(-1)
    thresholds = (sums - 1) / torch.arange(1, x.shape[-1] + 1, device=x.device)
    return (x - thresholds.max(-1, keepdim=True).values).relu()


def _poly_norm(x, weight, bias):
    return sum(_rms(x ** (3 - power), weight[power]) for power in range(3)) + bias[0]


def _groups(x):
    return x.view(len(x), 8, -1)


OPS = {
    "rms_norm": Op("xw", lambda x, w: liger.liger_rms_norm(x, w, 1e-6), _rms),
    "fused_add_rms_norm": Op(
        "xxw",
        lambda x, r, w: sum(liger.liger_fused_add_rms_norm(x, r, w, 1e-6, in_place=False)),
        lambda x, r, w: _rms(x + r, w) + x + r,
    ),
    "layer_norm": Op(
        "xww",
        lambda x, w, b: liger.liger_layer_norm(x, w, b, 1e-6),
        lambda x, w, b: plain.layer_norm(x, w.shape, w, b, 1e-6),
    ),
    "group_norm": Op(
        "xww",
        lambda x, w, b: liger.liger_group_norm(_groups(x), w[:8], b[:8], 8, 2, 1e-6),
        lambda x, w, b: plain.group_norm(_groups(x), 2, w[:8], b[:8], 1e-6),
    ),
    "poly_norm": Op("xww", lambda x, w, b: liger.liger_poly_norm(x, w[:3], b[0]), _poly_norm),
    "dyt": Op(
        "xwww",
        lambda x, a, w, b: liger.liger_dyt(x, a[:1], w, b),
        lambda x, a, w, b: w * torch.tanh(a[:1] * x) + b,
    ),
    "swiglu": Op("xx", liger.liger_swiglu, lambda a, b: plain.silu(a) * b),
    "geglu": Op("xx", liger.liger_geglu, lambda a, b: plain.gelu(a, approximate="tanh") * b),
    "relu_squared": Op("x", liger.liger_relu_squared, lambda x: x.relu().square()),
    "softmax": Op("x", liger.liger_softmax, lambda x: x.softmax(-1)),
    "sparsemax": Op("x", liger.liger_sparsemax, _sparsemax),
    "rope": Op(
        "xx",
        lambda q, k: torch.cat(liger.liger_rope(_heads(q), _heads(k), *_angles(q))),
        lambda q, k: torch.cat([_rotated(q), _rotated(k)]),
    ),
    "cross_entropy": Op("xt", liger.liger_cross_entropy, plain.cross_entropy),
    "fused_linear_cross_entropy": Op(
        "xmt",
        lambda x, m, t: liger.liger_fused_linear_cross_entropy(x, m, t % len(m)),
        lambda x, m, t: plain.cross_entropy(x @ m.T, t % len(m)),
    ),
    "kl_div": Op(
        "lp",
        lambda q, p: liger.liger_kl_div(q, p, reduction="batchmean"),
        lambda q, p: plain.kl_div(q, p, reduction="batchmean"),
    ),
    "jsd": Op("lp", lambda q, p: liger.liger_jsd(q, p.log()), lambda q, p: _jsd(q, p.log())),
    "tvd": Op(
        "lp",
        lambda q, p: liger.liger_tvd(q.exp(), p, reduction="sum"),
        lambda q, p: (q.exp() - p).abs().sum() / 2,
    ),
}


def inputs_of(op, rows, columns, device):
    """x is rows, w a weight, m a matrix, t classes, p fixed probabilities and l the logarithms of others."""
    torch.manual_seed(0)
    makers = {
        "x": lambda: torch.randn(rows, columns).to(device).requires_grad_(),
        "w": lambda: torch.randn(columns).to(device).requires_grad_(),
        "m": lambda: (torch.randn(128, columns) / columns**0.5).to(device).requires_grad_(),
        "t": lambda: torch.randint(columns, (rows,)).to(device),
        "p": lambda: torch.randn(rows, columns).softmax(-1).to(device),
        "l": lambda: torch.randn(rows, columns).log_softmax(-1).to(device).requires_grad_(),
    }
    return [makers[letter]() for letter in op.inputs]


def both_ways(function, inputs):
    """The result and the gradients. Liger overwrites what it is given, so it is given copies."""
    result = function(*(each.clone() for each in inputs))
    kept, weights = result.detach().clone(), torch.arange(1.0, result.numel() + 1, device=result.device).cos()
    wanted = [each for each in inputs if each.requires_grad]
    return [kept, *torch.autograd.grad(result, wanted, weights.view(result.shape))]


def check(op, inputs, results):
    for result, expected in zip(results, both_ways(op.reference, inputs), strict=True):
        torch.testing.assert_close(result, expected, rtol=1e-3, atol=1e-3 * expected.abs().max().item())
