PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
MPIRUN ?= $(BIN)/mpirun
PYTEST_FLAGS ?=
# More than the cores, since many tests only wait for a time-out.
WORKERS ?= 4
RANKS ?= 2 3
PYTEST = $(BIN)/python -m pytest -q $(PYTEST_FLAGS)
# The tests start hundreds of processes, each of which would compile the package anew.
unexport PYTHONDONTWRITEBYTECODE
# Open MPI's mpirun can outlive SIGTERM, hence -k.
LIMITED = timeout -k 10 600
BUILD_INPUTS = setup.cfg setup.py $(wildcard fleetmetrics/_kernels/*.[ch])

.PHONY: demo watch test test-ranks lint docs bench clean

demo: $(VENV)/.demo
	PATH="$(abspath $(BIN)):$$PATH" fleetmetrics doctor
	$(MPIRUN) -n 4 $(BIN)/python scripts/train_digits.py --stats stats/demo --run runs/demo --bars stats/demo-bars
	$(BIN)/fleetmetrics aggregate stats/demo/pass-5
	$(BIN)/fleetmetrics history runs/demo --only '*/auc' --only '*/acc' --only loss/mean
	$(BIN)/fleetmetrics compare stats/demo-bars/pass-1 stats/demo-bars/pass-5

# The server prints the page's address. The page stays up after the job has ended, until Ctrl-C.
watch: $(VENV)/.watch
	$(BIN)/fleetmetrics serve runs/clicks $(SERVE_FLAGS) & server=$$!; trap "kill $$server" EXIT; trap exit INT TERM; \
	OMP_NUM_THREADS=1 $(MPIRUN) -n 2 $(BIN)/python scripts/train_clicks.py $(JOB_FLAGS) && wait $$server

test: $(VENV)/.test
	OMP_NUM_THREADS=1 $(PYTEST) -n $(WORKERS) --dist loadfile --mpirun="$(MPIRUN)"
	$(MAKE) test-ranks

test-ranks: $(VENV)/.test
	for ranks in $(RANKS); do \
		$(LIMITED) $(MPIRUN) -n $$ranks $(PYTEST) -x --with-mpi -p no:cacheprovider tests/ranks || exit 1; \
	done

lint: $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# A broken link is a warning, and a warning fails the build.
docs: $(VENV)/.docs
	$(BIN)/sphinx-build -q --fresh-env --fail-on-warning docs build/docs
	@echo "Open build/docs/index.html"

bench: .venv-bench/.bench
	.venv-bench/bin/python -m benchmarks $(BENCH)

clean:
	rm -rf .venv .venv-* build dist *.egg-info fleetmetrics/_kernels/*.so stats/demo* runs/demo runs/clicks

%/bin/python:
	$(PYTHON) -m venv $*

.PRECIOUS: %/bin/python

# Editable, so that the C kernel is built in place, and the source tree cannot hide it.
$(VENV)/.demo: $(BUILD_INPUTS) | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[mpich,demo]"
	touch $@

$(VENV)/.watch: $(BUILD_INPUTS) | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[mpich,serve]"
	touch $@

$(VENV)/.docs: $(BUILD_INPUTS) | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[docs]"
	touch $@

$(VENV)/.test: $(BUILD_INPUTS) | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[mpich,eval,report,serve,test,lint]"
	touch $@

.venv-bench/.bench: $(BUILD_INPUTS) $(wildcard benchmarks/*.txt) | .venv-bench/bin/python
	.venv-bench/bin/python -m pip install -q -e ".[mpich,eval,serve]" -r benchmarks/requirements.txt
	.venv-bench/bin/python -m pip install -q --no-deps --upgrade --target .venv-bench/torchrec -r benchmarks/torchrec.txt
	touch $@
