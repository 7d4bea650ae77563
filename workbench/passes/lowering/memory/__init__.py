"""The rules for ops that access global or shared memory."""
