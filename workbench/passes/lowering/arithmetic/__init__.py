"""The rules for ops that compute each element from the same element of their operands."""
