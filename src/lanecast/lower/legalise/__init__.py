"""Splits vectors into the target's registers, and puts the result in a form that LLVM compiles well."""
