#!/usr/bin/env bash
# Runs the tests, the manual's examples and the scripts of release 0.1, unchanged, on today's package.
#   released.sh SCRATCH VENV [FRAMEWORKS_VENV]
set -euo pipefail
checkout=$PWD bin=$PWD/$2/bin
mkdir -p "$1/main"
git archive 80588c9 | tar -x -C "$1/main" --exclude=./fleetmetrics --exclude=fleetmetrics
ln -s "$checkout/fleetmetrics" "$1/main/"
ln -s "$checkout/../shared" "$1/"
cp tests/released/moved_modules.py "$1/main/"
# In the environment, since one of those tests starts pytest again under torchrun.
PYTEST_ADDOPTS=$(sed -n "s/^tests.*/'--deselect=&'/p" tests/released/{lifted,internal}.txt)
export PYTEST_ADDOPTS
pytest=(-m pytest -q -p moved_modules -p no:cacheprovider)
cd "$1/main"
"$bin/python" "${pytest[@]}" -n 3 --dist loadfile -m "not frameworks"
timeout -k 10 600 "$bin/mpirun" -n 3 "$bin/python" "${pytest[@]}" -x --with-mpi tests/ranks
if [[ -n ${3:-} ]]; then "$checkout/$3/bin/python" "${pytest[@]}" -n 2 --dist loadfile -m frameworks; fi
