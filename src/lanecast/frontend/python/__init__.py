"""The Python front end: it walks a function's syntax tree, checking types and building IR as it goes.

`types`, `functions` and `interface` are light. The rest is imported, through `entry`, when a kernel is first used.
"""
