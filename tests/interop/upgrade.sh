#!/usr/bin/env bash
# Builds each earlier release from this repository's history, has it store rows in every tier and be
# killed, and checks that this release opens all of it. Run from the top of the checkout.
set -euo pipefail

RELEASES=(c36339c 971ed87) # 0.1.0, 0.2.0

new=$PWD/build scratch=$(mktemp -d) plant=''
trap '[[ -z $plant ]] || { kill "$plant"; wait "$plant"; }; rm -rf "$scratch"' EXIT
market=(--bbo 2000 --trades 200 --seconds 5 --speedup 0)

start() {
    "$1/tickd" --db "$db" --port 0 --clock feed --protocol native --memif "$scratch/feed" >"$scratch/log" &
    plant=$!
    timeout 60 sh -c "until grep -q ready '$scratch/log'; do sleep 0.1; done"
}
send() { "$1/tickctl" gen --memif "$scratch/feed" "${market[@]}" "${@:2}" >/dev/null; }
contents() {
    printf 'select from %s\n' bbo trade gaps | "$1/tickctl" query --db "$db" --format csv 2>/dev/null | sha256sum
}

for release in "${RELEASES[@]}"; do
    source=$new/releases/$release old=$new/releases/$release/build db=$scratch/$release
    mkdir -p "$source"
    [[ -f $source/meson.build ]] || git archive "$release" | tar -xC "$source"
    [[ -d $old ]] || meson setup "$old" "$source" -Doptimization=0 -Ddebug=false -Dwerror=false >/dev/null
    ninja -C "$old" tickd tickctl >/dev/null

    start "$old"
    send "$old" --date 2026-07-10
    "$old/tickctl" eod --db "$db" >/dev/null
    send "$old" --date 2026-07-13
    "$old/tickctl" writedown --db "$db" >/dev/null
    send "$old" --date 2026-07-13 --seed 2
    stored=$(contents "$old")
    kill -9 "$plant"
    wait "$plant" 2>/dev/null || true

    [[ $(contents "$new") == "$stored" ]]
    start "$new"
    [[ $(contents "$new") == "$stored" ]]
    send "$new" --date 2026-07-13 # Held already, which only the old ledger can say.
    "$new/tickctl" eod --db "$db" >/dev/null
    [[ $("$new/tickctl" query --db "$db" --format csv 'count bbo') == $'x\n30000' ]]
    "$new/tickctl" verify --db "$db" >/dev/null
    kill "$plant" && wait "$plant"
    plant=''
    echo "ok: the history, parts, journal and ring of $release open whole"
done
