"""Patterns for MLIR's strings and names, from which the other patterns are built."""

STRING = r'"(?:[^"\\\n]++|\\.)*+"'
#: For text that may be damaged: a string that is never closed ends with its line. Searching such text with
#: `STRING` would start again at each escaped quote, and take quadratic time.
LOOSE_STRING = rf"{STRING}?"
#: What follows `%`, `^`, `#` or `!`.
SUFFIX_ID = r"(?:[0-9]+|[A-Za-z$._-][A-Za-z0-9$._-]*+)"
BARE_ID = r"[A-Za-z_][A-Za-z0-9$._]*+"
