#!/usr/bin/env bash
# Install the lowest version of each dependency that pyproject.toml allows, and run the tests that lean on them most.
# Arguments go to pytest in place of those tests: `tools/check_lowest_versions.sh -n auto tests` runs everything.
set -euo pipefail
cd "$(dirname "$0")/.."
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
unset PYTHONPATH

"${PYTHON:-python3}" -m venv "$scratch"
"$scratch/bin/python" - > "$scratch/lowest.txt" <<'PYTHON'
import pathlib, tomllib
for requirement in tomllib.loads(pathlib.Path("pyproject.toml").read_text())["project"]["dependencies"]:
    print(requirement.replace(">=", "=="))
PYTHON
"$scratch/bin/pip" install -q -c "$scratch/lowest.txt" -e '.[test]'
(($#)) || set -- tests/cli/test_cli.py tests/cli/test_cli_files.py tests/python/test_python_arrays.py
"$scratch/bin/python" -m pytest -q "$@"
