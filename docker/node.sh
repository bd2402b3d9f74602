#!/usr/bin/env bash
# Runs one MPICH job across hosts that share the working directory, with no SSH.
#
#   node.sh lead ADDRESS HOST:RANKS,HOST:RANKS... COMMAND...   on the first host, which has that address
#   node.sh join INDEX                                         on each other host, numbered from 1
#
# mpirun's manual launcher prints one command for each host. The leader leaves those in files.
set -euo pipefail

join() {
    local ticket=".launch/$1"
    for _ in $(seq 600); do
        if [[ -e $ticket ]]; then
            read -ra command <"$ticket"
            rm "$ticket"
            exec "${command[@]}"
        fi
        sleep 0.2
    done
    echo "node.sh: no leader came within 120 s" >&2
    exit 1
}

hand_out() {
    local line index=0
    while IFS= read -r line; do
        case $line in
        HYDRA_LAUNCH_END) join 0 </dev/null & ;;
        "HYDRA_LAUNCH: "*)
            echo "${line#HYDRA_LAUNCH: }" >.launch/draft
            mv .launch/draft ".launch/$((index++))"
            ;;
        *) printf '%s\n' "$line" ;;
        esac
    done
}

case ${1:-} in
lead)
    rm -rf .launch && mkdir .launch
    stdbuf -oL mpirun -launcher manual -localhost "$2" -hosts "$3" "${@:4}" | hand_out
    ;;
join) join "$2" ;;
*) sed -n '2,5p' "$0" >&2 && exit 2 ;;
esac
