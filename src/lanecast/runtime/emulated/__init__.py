"""Runs kernels slowly, to see their results: under qemu, or in the reference interpreter."""
