# One NIC with an exchange's A and B lines, and a feed of your own over memif.
# docs/config.md lists every key.
db: /var/lib/tickd/plant

memory:
  ring: 1G
  rdb: 4G
  hugepages: on # sysctl vm.nr_hugepages=2600, and a hugetlbfs mount that tickd can write to

shards:
  - {letters: A-M, core: 3}
  - {letters: N-Z, core: 4}

ports:
  - {name: exchange, driver: af_packet, device: eth1}
  - {name: local, driver: memif, device: /run/tickd/feed.sock}

feeds:
  - name: tops
    protocol: iex
    core: 2
    lines:
      - {port: exchange, group: "239.255.1.1:10377"}
      - {port: exchange, group: "239.255.2.1:10377"}
  - name: desk # With no core, it shares a thread that sleeps when idle.
    protocol: native
    lines:
      - {port: local}

listen:
  - {port: 5010}
  - {port: 5012, view: history}
