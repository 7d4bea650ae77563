"""Triton's IR: modules, the handles that passes use, and its syntax."""
