import json
import os
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from ..launching import Launcher, run, run_alone

SUM = "attempt(lambda: fleet.sum(1))"
NO_LIBRARY = {"MPI4PY_LIBMPI": "/nowhere/libmpi.so"}


def tf_config(kind, index, **cluster):
    hosts = {name: ["localhost:1"] * count for name, count in cluster.items()}
    return {"TF_CONFIG": json.dumps({"cluster": hosts, "task": {"type": kind, "index": index}})}


PEERS = {
    "horovods-gloo": {"HOROVOD_RANK": "1", "HOROVOD_SIZE": "2"},
    "horovod-in-one-srun-task": {"HOROVOD_RANK": "1", "HOROVOD_SIZE": "2", "PMI_RANK": "0", "PMI_SIZE": "1"},
    "flux-with-no-pmi": {"FLUX_TASK_RANK": "1", "FLUX_JOB_SIZE": "2"},
    "jsrun": {"JSM_NAMESPACE_RANK": "1", "JSM_NAMESPACE_SIZE": "2", **NO_LIBRARY},
    "tensorflows-worker": tf_config("worker", 0, chief=1, worker=1, ps=3),
    "lightnings-child": {"NODE_RANK": "0", "LOCAL_RANK": "1", "WORLD_SIZE": "2", "MASTER_ADDR": "localhost"},
    "pmi-with-no-library": {"PMI_RANK": "1", "PMI_SIZE": "2", **NO_LIBRARY},
    "srun-with-no-pmi": {"SLURM_PROCID": "1", "SLURM_STEP_NUM_TASKS": "2"},
    "torchrun-with-no-group": {"RANK": "1", "WORLD_SIZE": "2", "TORCHELASTIC_RUN_ID": "a"},
    "workers-of-one-srun-task": {"RANK": "1", "WORLD_SIZE": "2", "PMI_RANK": "0", "PMI_SIZE": "1"},
    "sagemaker": {"SM_HOSTS": '["algo-1","algo-2"]', "SM_CURRENT_HOST": "algo-2"},
    "aws-batchs-nodes": {"AWS_BATCH_JOB_NODE_INDEX": "1", "AWS_BATCH_JOB_NUM_NODES": "2"},
    "paddles-launcher": {"PADDLE_TRAINER_ID": "1", "PADDLE_TRAINERS_NUM": "2"},
}


@pytest.mark.parametrize("env", PEERS.values(), ids=PEERS.keys())
def test_peers_that_cannot_be_joined(tmp_path, env):
    said = run_alone(tmp_path, SUM + "\n" + SUM, env=env).ok().said(1)
    assert len(said) == 2
    assert all(line.startswith("LaunchError") and "FLEETMETRICS_WORLD=single" in line for line in said)
    assert run_alone(tmp_path, SUM, env={**env, "FLEETMETRICS_WORLD": "single"}).quiet().said(0) == ["1"]


@pytest.mark.parametrize(
    ("env", "first"),
    [
        ({"ALPS_APP_PE": "0"}, True),
        ({"ALPS_APP_PE": "1"}, False),
        ({"NODE_RANK": "1", "WORLD_SIZE": "4", "MASTER_ADDR": "localhost"}, False),
    ],
    ids=["apruns-first", "apruns-second", "lightnings-second-node"],
)
def test_a_launcher_that_gives_only_part_of_the_place(env, first):
    code = """
import fleetmetrics as fm
from fleetmetrics import fleet
print(fleet.is_first_worker())
for call in (fleet.worker_num, lambda: fleet.sum(1)):
    try:
        print(call())
    except fm.LaunchError:
        print("refused")
"""
    assert run([sys.executable, "-c", code], env=env).ok().out.split() == [str(first), "refused", "refused"]


NO_PEERS = [
    {},
    {"SLURM_NTASKS": "8", "SLURM_PROCID": "0"},
    {"WORLD_SIZE": "8"},
    {"TF_CONFIG": "{}", "SM_HOSTS": '["algo-1"]', "SM_CURRENT_HOST": "algo-1"},
    tf_config("evaluator", 0, worker=2),
]


@pytest.mark.parametrize("env", NO_PEERS)
def test_with_no_launcher_and_no_library_the_world_has_one_rank(tmp_path, env):
    outcome = run_alone(
        tmp_path, f"fleet.init(); {SUM}; say(size, 'mpi4py' in sys.modules)", env={**env, **NO_LIBRARY}
    )
    assert outcome.quiet().said(0) == ["1", "1 False"]


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_loader_of_a_one_rank_job_cannot_reduce_either(tmp_path, method):
    outcome = run_alone(
        tmp_path,
        f"""
        import multiprocessing
        def load():
            {SUM}
        if __name__ == "__main__":
            fleet.init()
            multiprocessing.get_context("{method}").Process(target=load).start()
    """,
    )
    assert outcome.quiet().said(0)[0].startswith("LaunchError")


def test_a_job_array_must_say_its_place(tmp_path):
    source = (
        "attempt(lambda: fleet.dump(fm.Mean(), 'd'))\nsay(fleet.dump(fm.Mean(), 'd', rank=2, world_size=5))"
    )
    refusal, path = run_alone(tmp_path, source, env={"SLURM_ARRAY_TASK_ID": "3"}).quiet().said(0)
    assert refusal.startswith("LaunchError") and "world_size=" in refusal
    assert path == "d/rank-00002.npz"


def test_the_tasks_of_a_cloud_must_say_their_place_unless_there_is_only_one(tmp_path):
    source = """
        for task in ["JOB_COMPLETION_INDEX", "BATCH_TASK_INDEX", "CLOUD_RUN_TASK_INDEX"]:
            for count in "31":
                os.environ.update({task: "0", task.replace("INDEX", "COUNT"): count})
                attempt(lambda: fleet.dump(fm.Mean(), task).name)
            del os.environ[task]
    """
    said = [line[:11] for line in run_alone(tmp_path, source).quiet().said(0)]
    assert said == ["LaunchError"] * 2 + ["LaunchError", "rank-00000."] * 2


@pytest.fixture(params=["mpich-launcher", "open-mpi-launcher"])
def mixed(request, tmp_path):
    """One MPI's launcher, and the environment that selects the other's library."""
    mpich, open_mpi = Path(sys.executable).with_name("mpirun"), shutil.which("mpirun.openmpi")
    if not (mpich.exists() and open_mpi):
        pytest.skip("needs both the mpich wheel and Open MPI")
    if request.param == "mpich-launcher":
        return Launcher(shlex.quote(str(mpich)), tmp_path), {"MPI4PY_LIBMPI": "libmpi.so.40"}
    return Launcher(f"{open_mpi} --oversubscribe", tmp_path), {
        "MPI4PY_LIBMPI": f"{sys.prefix}/lib/libmpi.so.12"
    }


def test_the_launcher_belongs_to_another_mpi(mixed):
    launcher, env = mixed
    outcome = launcher(2, SUM, env=env)
    for rank in (0, 1):
        (line,) = outcome.said(rank)
        assert (
            line.startswith("LaunchError") and "MPI4PY_LIBMPI" in line and "FLEETMETRICS_WORLD=single" in line
        )
    doctor = launcher.python(2, "-m", "fleetmetrics", "doctor", env=env)
    assert (doctor.status, doctor.out.count("PROBLEM")) == (1, 1)


@pytest.mark.parametrize(
    "outer",
    [
        {"OMPI_COMM_WORLD_RANK": "0", "OMPI_COMM_WORLD_SIZE": "1"},
        {"RANK": "0", "WORLD_SIZE": "1", "TORCHELASTIC_RUN_ID": "a"},
    ],
)
def test_an_outer_launch_of_one_rank_does_not_hide_the_inner_one(mpirun, outer):
    assert mpirun(2, f"say(size); {SUM}", env=outer).quiet().said(1) == ["2", "2"]


def test_more_workers_count_only_if_their_launcher_is_inside_mpirun(mpirun):
    workers = {"PADDLE_TRAINER_ID": "1", "PADDLE_TRAINERS_NUM": "8"}
    assert mpirun(2, SUM, env=workers).quiet().said(1) == ["2"]
    inside = ["sh", "-c", f"PADDLE_TRAINER_ID=1 PADDLE_TRAINERS_NUM=8 {sys.executable} job.py; exit $?"]
    said = run([*mpirun.command, "-n", 2, *inside], mpirun.directory).said(1)
    assert [line[:11] for line in said] == ["LaunchError"] * 2


def test_a_job_that_started_the_wrong_mpi_itself(mixed):
    launcher, env = mixed
    outcome = launcher(
        2, f"{SUM}; attempt(lambda: fleet.sum(1, util=MPI.COMM_WORLD))", "from mpi4py import MPI", env=env
    )
    said = outcome.said(0) + outcome.said(1)
    assert all("sees a world of one rank" in line for line in said)
    assert len(said) == 4 or outcome.status != 0  # MPI_Init itself may end the job.


def test_doctor_under_mpirun(mpirun):
    out = mpirun.python(3, "-m", "fleetmetrics", "doctor").quiet().out
    facts = {name: value.strip() for name, _, value in (line.partition(":") for line in out.splitlines())}
    assert facts.keys() >= {"MPI library", "launcher", "kernel", "hosts"}
    assert (facts["ranks"], facts["all-reduce"], out.count("ranks:")) == ("3", "ok", 1)


def test_doctor_alone_says_what_to_change(tmp_path):
    doctor = [sys.executable, "-m", "fleetmetrics", "doctor"]
    out = run(doctor, env={**NO_LIBRARY, "FLEETMETRICS_KERNEL": "numpy"}).quiet().out
    assert "pip install mpich" in out and "C kernel is not in use" in out
    other = tmp_path / "mpirun"
    other.write_text("#!/bin/sh\necho " + ("HYDRA" if "Open MPI" in run(doctor).out else "Open MPI"))
    other.chmod(0o755)
    assert "belongs to another MPI" in run(doctor, env={"PATH": f"{tmp_path}:{os.environ['PATH']}"}).out
