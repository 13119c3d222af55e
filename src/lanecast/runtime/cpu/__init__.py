"""Runs kernels on this CPU, in this process, on a pool of threads."""
