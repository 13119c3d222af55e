"""Launching: argument checks, the cache, and the ways that a kernel can be run."""
