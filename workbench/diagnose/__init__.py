"""Finds out why a kernel is wrong or slow."""
