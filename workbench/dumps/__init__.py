"""Histories that Triton itself wrote: dump logs, cache folders and live kernels."""
