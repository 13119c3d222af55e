"""Ctrl-C stops a launch, whatever its time goes on. A limit on CPU time ends one that does not stop."""

import subprocess
import sys

import pytest

SCRIPT = """
import math, resource, signal, sys, threading, time
import numpy as np, lanecast as lc

def interrupt():
    while not started[0]:
        time.sleep(0.01)
    resource.setrlimit(resource.RLIMIT_CPU, (math.ceil(time.process_time()) + 4,) * 2)
    signal.raise_signal(signal.SIGINT)

signal.signal(signal.SIGINT, signal.default_int_handler)
lc.set_threads(1)
head = "kernel void k(global int *started, global const int *x, global int *o, int n)"
kernel = lc.Program(f"{head} {{ size_t i = get_global_id(0); int s = 0; *started = 1; {sys.argv[1]} }}").k
started, x = np.zeros(1, np.int32), np.zeros(1 << 24, np.int32)
threading.Thread(target=interrupt, daemon=True).start()
try:
    kernel[eval(sys.argv[2])](started, x, x.copy(), x.size)
except KeyboardInterrupt:
    print("stopped")
"""
NEST = "".join(f"for (int {name} = 0; {name} < 200; {name}++) " for name in "abcdef")
WORK = {
    "a large array": ("int p[1000000]; p[x[i % n]] = i; o[i % n] = p[x[i % n] + 1];", "2**40"),
    "short loops": (f"{NEST} s = s * 3 + x[s & 1023]; o[i] = s;", "1"),
    "a long sum": ("for (int k = 0; k < n; k++) s += x[k + i / n]; o[i] = s;", "2**20"),
    "a few long rows": ("o[i * 7 % 1001] = get_global_id(1);", "2**40, 16"),
}


@pytest.mark.parametrize("name", WORK)
def test_ctrl_c_stops(name):
    done = subprocess.run([sys.executable, "-c", SCRIPT, *WORK[name]], capture_output=True, text=True, timeout=120)
    assert (done.stdout, done.stderr) == ("stopped\n", "")
