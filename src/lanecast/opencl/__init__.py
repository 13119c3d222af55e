"""lanecast as an OpenCL platform.

`library` generates the shared library that an ICD loader opens. It says what the platform and its device are, and
passes every other call on to the functions in `host`, which are Python in the client's own process.
"""
