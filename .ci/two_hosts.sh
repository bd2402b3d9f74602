#!/usr/bin/env bash
# Runs the Compose file's job across two network namespaces, and checks that its bytes crossed between them.
set -euo pipefail
export PATH=$1:$PATH OMP_NUM_THREADS=1
checkout=$PWD a=fleet$$a b=fleet$$b work=$(mktemp -d)
trap 'ip netns del $a; ip netns del $b; rm -rf "$work"' EXIT
cd "$work"
ip netns add $a && ip netns add $b
ip link add wire netns $a type veth peer name wire netns $b
number=1
for host in $a $b; do
    ip -n $host addr add 10.77.0.$((number++))/24 dev wire
    ip -n $host link set wire up
    ip -n $host link set lo up
done

# Until the kernel reports the link as running, UCX passes it over.
for host in $a $b; do
    timeout 30 bash -c "until ip -n $host link show wire | grep -q 'state UP'; do sleep 0.1; done"
done

# The namespaces share one machine's memory, which real hosts do not.
export UCX_TLS=tcp,self
node() { timeout -k 5 120 ip netns exec "$1" bash "$checkout/docker/node.sh" "${@:2}"; }
node $b join 1 &
node $a lead 10.77.0.1 10.77.0.1:2,10.77.0.2:2 python "$checkout/scripts/train_digits.py" | tee job.txt
wait $!

figures() { grep -E '^[a-z0-9]+/' | tr -s ' ' | sort; }
diff <(figures <job.txt) <(fleetmetrics aggregate stats/pass-5 | figures)
[[ $(find stats/pass-5 -name '*.npz' | wc -l) == 4 ]]
sent=$(ip netns exec $b cat /sys/class/net/wire/statistics/tx_bytes)
echo "The second host sent $sent bytes over TCP."
((sent > 1000000))
