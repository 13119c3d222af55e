"""Passes that know no target. Each takes a function or a kernel and returns one that means the same."""
