"""Runs each section in processes of its own, one thread a rank, and prints Markdown tables.

python -m benchmarks [SECTION...]
"""

import os
import subprocess
import sys
from pathlib import Path

#: Each section's module, and the numbers of ranks that it runs on. 0 is no launcher.
SECTIONS = {
    "updates": [0],
    "variants": [0],
    "families": [0],
    "collectives": [2],
    "rows": [0],
    "error_bars": [0],
    "peers": [0],
    "recommender": [0],
    "slices": [0, 2],
    "explaining": [0],
    "devices": [0],
    "files": [0],
    "evaluation": [0],
    "recording": [2, 0],
    "service": [0],
    "sizes": [2],
    "memory": [1, 2, 4, 8],
    "traffic": [2, 4, 8, 16, 32],
}
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


def main() -> None:
    os.environ.pop(
        "PYTHONDONTWRITEBYTECODE", None
    )  # Or every process that is timed would compile the package.
    mpirun = str(Path(sys.executable).with_name("mpirun"))
    for section in sys.argv[1:] or SECTIONS:
        if section not in SECTIONS:
            sys.exit(f"No section {section!r}. Choose from: {', '.join(SECTIONS)}")
        print(f"\n## {section}\n", flush=True)
        for ranks in SECTIONS[section]:
            launcher = (
                [mpirun, "-n", str(ranks), *(["-bind-to", "core"] if ranks == 2 else [])] if ranks else []
            )
            command = [*launcher, sys.executable, "-W", "ignore", "-m", f"benchmarks.{section}"]
            threads = {**ONE_THREAD, "POLARS_MAX_THREADS": "1"} if section == "peers" else ONE_THREAD
            subprocess.run(command, env={**os.environ, **threads}, check=True, timeout=1800)


main()
