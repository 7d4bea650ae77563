"""A hostile GPU on the CPU: what each instruction means, the scheduler, and the checks."""
