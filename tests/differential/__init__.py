"""Generated kernels, and the judges that must agree on them. `tools/differential.py` runs long campaigns."""
