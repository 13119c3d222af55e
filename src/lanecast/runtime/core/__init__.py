"""What every way of running a kernel shares: checking a launch, choosing its variant, compiling and the cache."""
