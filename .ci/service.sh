#!/usr/bin/env bash
# The live page in Chromium and a real Prometheus, beside a running job; then `make watch`.
# It needs Debian's chromium, chromium-driver and prometheus.
set -euo pipefail
venv=${1:-.venv}
"$venv/bin/python" -m pip install -q selenium
promtool check config --syntax-only docker/prometheus.yml
promtool check rules docker/alerts.yml
"$venv/bin/python" -m pytest -q --browser -m browser

# Its page stays up after the job, so it is stopped as Ctrl-C would stop it.
log=$(mktemp)
FLEETMETRICS_TOKEN='' timeout -k 10 300 make watch VENV="$venv" SERVE_FLAGS="--port 0" JOB_FLAGS="--steps 50" >"$log" 2>&1 &
watch=$!
trap 'kill $watch 2>/dev/null || true; cat "$log"; rm "$log"' EXIT
until grep -q '^Recorded' "$log" && grep -q '^Serving' "$log"; do kill -0 $watch && sleep 0.2 || exit 1; done
"$venv/bin/python" - "$(grep -o 'http://[^ ]*' "$log" | tail -1)" <<'PY'
import sys
from benchmarks.serving import at, fetch_json, until

until(lambda: [(run["state"], run["step"]) for run in fetch_json(at(sys.argv[1], "api/runs"))] == [("finished", 50)])
PY
