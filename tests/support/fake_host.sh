#!/usr/bin/env bash
# Makes, in the directory $1, the files of a fresh two-socket server and the tools that change them.
# Each tool is a link to this script, which then acts on that tree alone and logs what it changed.
#
#   eth0  0000:01:00.0  igb, under bond0, under the VLAN that has the default route
#   eth3  0000:02:00.0  igb, one hop of the IPv6 default route
#   eth1  0000:18:00.0  i40e        ens1  0000:3b:00.0  ice        ens2  0000:af:00.0  mlx5, node 1
set -euo pipefail

put() {
    [[ -d ${1%/*} ]] || mkdir -p "${1%/*}"
    printf '%b\n' "$2" >"$1"
}

add_interface() {
    local folder=sys/class/net/$1 name
    put "$folder/flags" 0x1003
    put "$folder/carrier" 1
    put "$folder/mtu" 1500
    for name in napi_defer_hard_irqs gro_flush_timeout; do put "$folder/$name" 0; done
    mkdir -p "$folder"/queues/rx-{0..7}
    put "nic/$1/combined" 8
    put "nic/$1/-Grx" 512
    for name in rx tx; do put "nic/$1/-A$name" on; done
}

add_nic() {
    local name=$1 address=$2 driver=$3 node=$4 group=$5 folder=sys/bus/pci/devices/$2
    add_interface "$name"
    put "$folder/class" 0x020000
    put "$folder/numa_node" "$node"
    mkdir -p "$folder/net/$name" "sys/bus/pci/drivers/$driver" "sys/kernel/iommu_groups/$group/devices/$address"
    ln -s "../../drivers/$driver" "$folder/driver"
    ln -s "$PWD/sys/kernel/iommu_groups/$group" "$folder/iommu_group"
    ln -s "$PWD/$folder" "sys/class/net/$name/device"
}

set_pages() {
    local name total=0 file
    for name in nr free; do
        put "sys/devices/system/node/node$1/hugepages/hugepages-2048kB/${name}_hugepages" "$2"
    done
    for file in sys/devices/system/node/node*/hugepages/*/nr_hugepages; do total=$((total + $(<"$file"))); done
    for name in nr free; do put "sys/kernel/mm/hugepages/hugepages-2048kB/${name}_hugepages" "$total"; done
    put sys/kernel/mm/hugepages/hugepages-2048kB/resv_hugepages 0
}

make_tree() {
    local cpus=sys/devices/system/cpu core node tool
    for core in {0..15}; do
        mkdir -p "$cpus/cpu$core/"{"node$((core / 8))",cpufreq,topology}
        put "$cpus/cpu$core/cpufreq/scaling_governor" powersave
        put "$cpus/cpu$core/topology/thread_siblings_list" "$core"
    done
    put $cpus/online 0-15
    put $cpus/isolated ""
    for node in 0 1; do
        put "sys/devices/system/node/node$node/cpulist" "$((node * 8))-$((node * 8 + 7))"
        put "sys/devices/system/node/node$node/meminfo" "Node $node MemTotal:       33554432 kB"
        set_pages "$node" 0
    done
    put sys/devices/system/clocksource/clocksource0/current_clocksource tsc
    add_nic eth0 0000:01:00.0 igb 0 1
    add_nic eth3 0000:02:00.0 igb 0 2
    add_nic eth1 0000:18:00.0 i40e 0 3
    add_nic ens1 0000:3b:00.0 ice 0 4
    add_nic ens2 0000:af:00.0 mlx5_core 1 5
    add_interface bond0
    add_interface bond0.7
    mkdir -p sys/class/net/{bond0/lower_eth0,bond0.7/lower_bond0} sys/bus/pci/drivers/vfio-pci \
        dev/{hugepages,shm} usr/bin var/lib etc/default/grub.d
    put proc/irq/20/smp_affinity_list 0-15
    put proc/irq/21/smp_affinity_list 3
    put proc/irq/22/smp_affinity_list 1
    put proc/irq/23/smp_affinity_list 2
    chmod 444 proc/irq/23/smp_affinity_list
    put proc/cpuinfo 'vendor_id\t: GenuineIntel'
    put proc/meminfo 'MemAvailable:   60000000 kB'
    put proc/mounts 'hugetlbfs /dev/hugepages hugetlbfs rw,relatime,pagesize=2M 0 0'
    put proc/net/route 'Iface\tDestination\tGateway\nbond0.7\t00000000\t010200C0'
    put proc/self/status 'CapEff:\t000001ffffffffff'
    put proc/self/limits 'Max open files            1024  524288  files\nMax locked memory  8388608  8388608  bytes'
    put proc/sys/kernel/random/boot_id first
    put ./synchronised yes
    put ./routes '{"dst":"fe80::/64","dev":"eth1"},{"type":"multicast","dst":"ff00::/8","dev":"eth1"}'
    for tool in dpdk-devbind.py dpdk-hugepages.py ethtool ip modprobe timedatectl update-grub; do
        ln -s "$script" "usr/bin/$tool"
    done
}

act_as_tool() {
    local folder
    case "$1 ${*:2}" in
    "ip -j -4 "*) echo '[{"dst":"default","dev":"bond0.7"}]' && return ;;
    "ip -j -6 "*) echo '[{"dst":"default","table":"7","nexthops":[{"dev":"eth3"}]},'"$(<routes)]" && return ;;
    "timedatectl "*) cat synchronised && return ;;
    "ethtool -l "*)
        [[ ! -e nic/$3/rx ]] || {
            printf 'Pre-set maximums:\nRX:\t\t16\nCombined:\tn/a\nCurrent hardware settings:\nRX:\t\t%s\n' \
                "$(<"nic/$3/rx")" && return
        }
        printf 'Pre-set maximums:\nRX:\t\tn/a\nCombined:\t64\nCurrent hardware settings:\nRX:\t\tn/a\nCombined:\t%s\n' \
            "$(<"nic/$3/combined")" && return
        ;;
    "ethtool -g "*)
        printf 'Pre-set maximums:\nRX:\t\t8160\nRX Mini:\tn/a\nCurrent hardware settings:\nRX:\t\t%s\n' \
            "$(<"nic/$3/-Grx")" && return
        ;;
    "ethtool -a "*) printf 'Autonegotiate:\toff\nRX:\t\t%s\nTX:\t\t%s\n' "$(<"nic/$3/-Arx")" "$(<"nic/$3/-Atx")" && return ;;
    esac
    echo "$*" >>../tools.log
    [[ ! -e ../broken ]] || exit "$(<../broken)"
    case "$1 ${*:2}" in
    "ethtool -L "*) put "nic/$3/$4" "$5" ;;
    "ethtool "*) put "nic/$3/$2$4" "$5" ;;
    "ip link set dev "*" up") put "sys/class/net/$5/flags" 0x1003 ;;
    "ip link set dev "*" down") put "sys/class/net/$5/flags" 0x1002 ;;
    "modprobe mlx5_ib") mkdir -p sys/module/mlx5_ib sys/bus/pci/devices/0000:af:00.0/infiniband_verbs/uverbs0 ;;
    "modprobe "*) mkdir -p "sys/module/${2//-/_}" ;;
    "dpdk-hugepages.py --node 1 "*" 20000M") echo "Unable to set pages (0 instead of 10000)." >&2 && exit 1 ;;
    "dpdk-hugepages.py --node "*) set_pages "$3" $((${7%M} / 2)) ;;
    "dpdk-devbind.py --bind="*)
        folder=sys/bus/pci/devices/$3
        ln -sfn "../../drivers/${2#--bind=}" "$folder/driver"
        rm -rf dev/vfio
        [[ $2 != --bind=vfio-pci ]] || put "dev/vfio/$(basename "$(readlink "$folder/iommu_group")")" ""
        ;;
    "update-grub ") ;;
    *) exit 64 ;;
    esac
}

script=$(realpath "$0")
if [[ -L $0 ]]; then
    cd "${0%/*}/../.."
    act_as_tool "${0##*/}" "$@"
else
    mkdir "$1"
    cd "$1"
    make_tree
fi
