"""The judges of `judge_platform.py`. Each takes a `Bench`, and yields the `Result` of each of its cases."""

from . import clients, suites

JUDGES = {
    "clinfo": clients.clinfo,
    "launches": clients.launches,
    "opencv": clients.opencv,
    "ffmpeg": clients.ffmpeg,
    "darktable": clients.darktable,
    "clblast": suites.clblast,
    "piglit": suites.piglit_api,
    "piglit-programs": suites.piglit_programs,
    "pyopencl": suites.pyopencl,
    "cts": suites.khronos,
}
