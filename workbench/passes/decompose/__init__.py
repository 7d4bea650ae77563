"""The passes that rewrite an op as simpler ones."""
