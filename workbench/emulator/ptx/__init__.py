"""Reads PTX, and emits what each instruction does. It serves whole kernels and inline assembly alike."""
