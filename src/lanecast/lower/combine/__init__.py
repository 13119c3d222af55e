"""Passes that merge operations, or make them narrower, before any instruction is chosen."""
