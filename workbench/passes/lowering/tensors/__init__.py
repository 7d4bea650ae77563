"""The rules for ops that move or combine the elements of a tensor."""
