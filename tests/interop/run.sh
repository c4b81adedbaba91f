#!/usr/bin/env bash
# Has two real kdb+ clients query a running plant, and compares their answers with the generator's
# own record. Then they publish to another, subscribe and see its day end. './dev interop' runs it
# from the top of the checkout.
set -euo pipefail
clients=$PWD/build/interop

[[ -d $clients/node_modules/node-q ]] || npm install --silent --prefix "$clients" node-q@2.7.0
if [[ ! -x $clients/python/bin/python ]]; then
    conda=$(command -v micromamba mamba conda | head -1) || true
    [[ $conda ]] || {
        echo "qpython comes from conda-forge: install micromamba, mamba or conda first" >&2
        exit 1
    }
    # qpython fails under newer releases of numpy and pandas.
    "$conda" create -q -y -p "$clients/python" --override-channels -c conda-forge \
        python=3.10 qpython=2.0.0 numpy=1.23 pandas=1.3
fi

scratch=$(mktemp -d)
plant=
trap '[[ -z $plant ]] || { kill "$plant"; wait "$plant"; }; rm -rf "$scratch"' EXIT
build/tickctl gen --pcap "$scratch/day.pcap" --record "$scratch/sent" --date 2026-07-13 \
    --bbo 20000 --trades 2000 --seconds 5 --speedup 0
build/tickctl load --db "$scratch/db" "$scratch/day.pcap"

start() {
    build/tickd --port 0 "$@" >"$scratch/log" &
    plant=$!
    for _ in {1..300}; do
        grep -q ready "$scratch/log" && break
        sleep 0.1
    done
    port=$(grep -oP 'ready\D*\K\d+' "$scratch/log")
}
node_client() { NODE_PATH=$clients/node_modules timeout 60 node "tests/interop/$1" "$port" "$2"; }
python_client() { timeout 60 "$clients/python/bin/python" -W ignore "tests/interop/$1" "$port" "$2"; }

start --db "$scratch/db"
node_client node_q.js "$scratch/sent"
python_client q_python.py "$scratch/sent"
kill "$plant" && wait "$plant"
: >"$scratch/log"

start --db "$scratch/tick" --schema tests/interop/tick.q
end_the_day="build/tickctl eod --db '$scratch/tick' >/dev/null"
node_client node_q_tick.js "$end_the_day"
python_client q_python_tick.py "$end_the_day"
