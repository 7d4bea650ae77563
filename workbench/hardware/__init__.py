"""What each GPU is: one record for each, with its limits, its banks and its matrix instructions."""

from workbench.hardware.gpus import GPUS, WIDEST_ACCESS, Gpu, compiled_gpu, find_gpu, gpu_for, known_gpu

__all__ = ["GPUS", "WIDEST_ACCESS", "Gpu", "compiled_gpu", "find_gpu", "gpu_for", "known_gpu"]
