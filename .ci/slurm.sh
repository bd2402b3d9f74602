#!/usr/bin/env bash
# Runs a command beside a one-node Slurm, as root: `.ci/slurm.sh python -m pytest tests/slurm`.
# The cluster has its own network, host name and process ids, so nothing can reach it and nothing outlives it.
set -euo pipefail
if [[ $$ != 1 ]]; then exec unshare --net --uts --pid --kill-child --mount-proc bash "$0" "$@"; fi

ip link set lo up
ip addr add 127.0.0.2/8 dev lo # Name look-ups want a second address.
hostname localhost
# MPICH names its shared memory by the job's id, which every new cluster uses again. Killed jobs leave it behind.
mount -t tmpfs tmpfs /dev/shm

cluster=$(mktemp -d)
trap 'kill $(jobs -p); wait; rm -rf "$cluster"' EXIT
mkdir "$cluster"/{state,spool}
export SLURM_CONF=$cluster/slurm.conf THROWAWAY_SLURM=1
cat >"$SLURM_CONF" <<CONF
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$cluster/munge.sock,cred_expire=5
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
StateSaveLocation=$cluster/state
SlurmdSpoolDir=$cluster/spool
# PMIx names a folder there by the job's id, and cannot start a job whose folder exists.
TmpFS=$cluster
SlurmctldPidFile=$cluster/slurmctld.pid
SlurmdPidFile=$cluster/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1
MpiDefault=none
ReturnToService=2
KillWait=10
NodeName=localhost NodeAddr=127.0.0.1 CPUs=32 RealMemory=4000 State=UNKNOWN
PartitionName=p Nodes=localhost Default=YES MaxTime=INFINITE State=UP
CONF

await() {
    for _ in $(seq 300); do "$@" && return; sleep 0.1; done
    tail "$cluster"/*.log >&2
    return 1
}
is_idle() { [[ $(sinfo -h -o %t 2>/dev/null) == idle ]]; }

(umask 077 && head -c 128 /dev/urandom >"$cluster/munge.key")
munged -F -f --key-file="$cluster/munge.key" --socket="$cluster/munge.sock" --pid-file="$cluster/munge.pid" \
    --seed-file="$cluster/munge.seed" &>"$cluster/munged.log" &
await test -S "$cluster/munge.sock"
slurmctld -D &>"$cluster/slurmctld.log" &
slurmd -D -N localhost &>"$cluster/slurmd.log" &
await is_idle
"$@"
