"""Graphs that Graphviz lays out: `def_use` builds them as a `diagram`, and `dot` places and draws that."""
