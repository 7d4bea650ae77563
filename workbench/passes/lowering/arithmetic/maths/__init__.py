"""The math library. Each function is written once, for f32 and f64 and for every target.

A GPU has no C library, so all is built from + - x /, FMA, square root and integer instructions. These are
correctly rounded everywhere, so a function gives the same bits on every target.
"""
