"""Workbench against its peers, side by side. Run `python -m benchmarks`."""
