"""Lowering to LLVM: the code of one thread, written once against the `Target` interface."""
