"""The launcher and the thread pool. They are written in a small subset of Python, which is compiled on first use."""
