"""NumPy's arrays on an NVIDIA GPU and back, by way of torch."""

import importlib.util

import numpy as np


def has_gpu():
    return (
        importlib.util.find_spec("torch") is not None and importlib.import_module("torch").cuda.is_available()
    )


def to_gpu(array):
    import torch

    raw = torch.from_numpy(np.frombuffer(array.tobytes(), np.uint8).copy()).cuda()
    return raw.view(getattr(torch, array.dtype.name)).reshape(array.shape)


def from_gpu(tensor, like):
    import torch

    return tensor.reshape(-1).view(torch.uint8).cpu().numpy().view(like.dtype).reshape(like.shape)
