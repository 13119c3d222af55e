"""Ctrl-C stops a launch, whatever its time goes on. A limit on CPU time ends one that does not stop."""

import re
import subprocess
import sys

import numpy as np
import pytest

import lanecast as lc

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


POWERS = """kernel void k(global uint *x, int n) {
    uint base = x[get_global_id(0)], power = 1;
    for (int k = 0; k < n; k++) power *= base;
    x[get_global_id(0)] = power;
}"""


def test_a_loops_vectors_outlive_the_questions_about_ctrl_c():
    x, trips = np.arange(3, 259, 2, dtype=np.uint32), 5_000_001
    expected = [pow(base, trips, 1 << 32) for base in x.tolist()]
    lc.Program(POWERS).k[len(x)](x, trips)
    assert x.tolist() == expected


@pytest.mark.parametrize(("target", "register"), [("sse4", "xmm15"), ("avx2", "ymm15"), ("avx512", "zmm31")])
def test_the_question_keeps_whole_vectors(target, register):
    question = lc.Program(POWERS, target=target).k.asm().partition(".poll:")[2]
    assert register in question and "vzeroupper" not in question


def test_loops_that_may_end_at_once_are_not_charged_for_their_longest_run():
    kernel = lc.Program("""kernel void k(global const uchar *counts, global float *x) {
        int me = get_global_id(0);
        for (int i = 1; i < counts[me]; i++)
            for (int j = i; j > 0 && x[j] > x[j - 1]; j--) x[j] *= 0.5f;
    }""").k
    charges = re.findall(r"sub %\d+, i64\((\d+)\).*\n.* lt %\d+, i64\(0\)", kernel.ir("vectorise"))
    assert charges and max(map(int, charges)) < 1 << 16
