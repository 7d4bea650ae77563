"""Compiler passes. Each is a generator of steps, which the compiler drains and the stepper replays."""
