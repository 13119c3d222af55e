#!/usr/bin/env bash
# Install the last commit from a wheel and from a git URL, and run a kernel with nothing else on PATH.
set -euo pipefail
repository=$(git rev-parse --show-toplevel)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
unset PYTHONPATH

git clone -q "$repository" clone
"${PYTHON:-python3}" -m venv env
env/bin/pip wheel -q --no-deps -w wheels ./clone
for origin in wheels/*.whl "git+file://$scratch/clone"; do
    env/bin/pip install -q "$origin"
    printed=$(PATH=$scratch/env/bin LANECAST_CACHE_DIR=cache lanecast run clone/examples/gain.cl \
        --global 3 samples=100,-3,-32768 gain=-32768 out=zeros:3)
    test "$printed" = "out = [ -100,     3, 32767]"
    PATH=$scratch/env/bin LANECAST_CACHE_DIR=cache python -c '
import lanecast as lc, numpy as np
x = np.zeros(1, np.float32)
lc.Program("kernel void k(global float *x) { *x = exp(*x); }").k[1](x)
assert x[0] == 1'
    echo "works from ${origin##*/}"
    env/bin/pip uninstall -q -y lanecast
done
