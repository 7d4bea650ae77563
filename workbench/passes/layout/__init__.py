"""The passes that give tensors their encodings."""
