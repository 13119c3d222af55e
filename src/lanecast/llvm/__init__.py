"""LLVM: IR to its text, text to objects, and objects into this process. Only this layer imports llvmlite."""
