"""The front ends: source text to IR."""
