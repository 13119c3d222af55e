"""Runs other people's OpenCL programs and test suites on the platform, and counts what passes.

    apt-get install clinfo piglit ffmpeg darktable clblast-tests ocl-icd-opencl-dev
    pip install pyopencl mako pytest opencv-python-headless
    python tools/judge_platform.py clinfo launches piglit darktable clblast opencv
    python tools/judge_platform.py ffmpeg --peer pocl-vendors                # a folder with PoCL's .icd file
    python tools/judge_platform.py pyopencl --checkout pyopencl-2026.1.5     # its source distribution, unpacked
    python tools/judge_platform.py cts --checkout OpenCL-CTS/build           # Khronos's suite, built

Each case is a process of its own, and its output is kept in the folder of logs.
"""

import argparse
import re
import resource
import sys
import tempfile
from collections import Counter
from pathlib import Path

from opencl_judges import JUDGES
from opencl_judges.bench import Bench

from lanecast.opencl import installation


def lanecast_in(folder: Path) -> Path:
    folder.mkdir(exist_ok=True)
    for path, data in installation.contents(folder).items():
        Path(path).write_bytes(data)
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("judges", nargs="+", choices=JUDGES, metavar="JUDGE", help=", ".join(JUDGES))
    parser.add_argument("--only", type=re.compile, default="", help="run the cases whose names match this pattern")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="run each Nth case")
    parser.add_argument("--vendors", type=Path, help="judge the platform whose .icd file is in this folder instead")
    parser.add_argument("--peer", type=Path, help="a folder with another platform's .icd file, to compare FFmpeg with")
    parser.add_argument("--checkout", type=Path, help="where PyOpenCL's source or the build of Khronos's suite is")
    parser.add_argument("--prefix", type=Path, default=Path("/usr"), help="where the packages are installed")
    parser.add_argument("--logs", type=Path, help="a new temporary folder by default")
    parser.add_argument("--seconds", type=float, default=600, help="the time that one case may take")
    options = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    logs = (options.logs or Path(tempfile.mkdtemp(prefix="lanecast-judges-"))).resolve()
    logs.mkdir(parents=True, exist_ok=True)
    bench = Bench(options, logs, (options.vendors or lanecast_in(logs / "vendors")).resolve())
    failures = 0
    for judge in options.judges:
        counts: Counter[str] = Counter()
        for name, verdict, remark in JUDGES[judge](bench):
            counts[verdict] += 1
            if verdict == "failed" or remark:
                print(f"  {verdict} {name} {remark}", flush=True)
        print(f"{judge}: {counts['passed']} passed, {counts['failed']} failed, {counts['skipped']} skipped", flush=True)
        failures += counts["failed"] or not counts["passed"]
    print(f"the logs are in {logs}")
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
