"""MLIR's tokens, types and attributes, as text and back. It knows no op."""
