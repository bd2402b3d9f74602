#!/usr/bin/env bash
# A wheel, an sdist and a git URL each install outside the checkout, with the C kernel, and run a job.
set -euo pipefail
checkout=$PWD
mkdir -p "$1" && cd "$1"
git clone -q "$checkout" source
python3 -m venv venv
export PATH=$PWD/venv/bin:$PATH
pip install -q build
python -m build --outdir dist source >/dev/null

cat >job.py <<'PY'
import pathlib, sys
import fleetmetrics as fm
from fleetmetrics import _kernels, fleet

package = pathlib.Path(fm.__file__).parent
assert package.is_relative_to(sys.prefix) and (package / "py.typed").exists()
assert _kernels.tuned == (sys.argv[1] == "C")
metric = fm.AUC()
metric.update([0.25 + fleet.worker_index() / 2], [fleet.worker_index()])
assert fleet.compute(metric)["auc"] == 1
PY

pip install -q dist/*.whl
if pip show -q mpich 2>/dev/null; then echo "A plain install brought the mpich wheel." >&2 && exit 1; fi
for source in "$(echo dist/*.whl)[mpich]" dist/*.tar.gz "git+file://$checkout"; do
    pip uninstall -qy fleetmetrics
    pip install -q "$source"
    timeout -k 5 60 mpirun -n 2 python job.py C
    fleetmetrics --version
done

pip uninstall -qy fleetmetrics
CC=/bin/false pip install -q --no-cache-dir ./source
timeout -k 5 60 mpirun -n 2 python job.py numpy 2>notice
grep -q "no C kernel" notice
