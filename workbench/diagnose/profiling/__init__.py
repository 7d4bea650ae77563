"""The profiler: what a launch costs, and why."""
