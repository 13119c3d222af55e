"""Runs kernels slowly, to see their results: under qemu or wasmtime, or in the reference interpreter."""
