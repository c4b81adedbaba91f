#!/usr/bin/python3
"""tickd-host: sets a host up for tickd, a step at a time.

A step only says which settings it wants. The plan is how those differ from the host's, so a second
run has nothing to do. A setting's old value is recorded before it is changed, which is all that
undoing needs. The record of a step is /var/lib/tickd-host/NAME.json. Its arguments, which each boot
repeats with nobody watching, are recorded only once the step has worked.
"""

import argparse
import fcntl
import json
import os
import pwd
import re
import shlex
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

STEPS_HELP = """\
Set a host up for tickd. A step prints its plan, and acts only with --yes or once you agree. It can
be run again, and undone. No step touches an interface that carries a default route.
'tickctl doctor' says which steps a config needs.

Steps:
  hugepages NODE=PAGES...  Reserve so many 2 MB pages on each NUMA node
  iommu                    Turn the IOMMU on, from the next boot
  vfio DEVICE              Give a port, by interface or PCI address, to vfio-pci
  mlx5 INTERFACE           Prepare an NVIDIA ConnectX port, which the host keeps
  af_xdp INTERFACE         Prepare an interface's queues for af_xdp
  cores LIST               Isolate cores such as 2-5,8, and steer interrupts away
  clock                    Check that the clock is in step; changes nothing
  status                   List the steps that are in force
  boot                     Do those again; tickd-host.service runs this
"""
EXAMPLES = """\
Examples:
  tickd-host hugepages 0=2048 1=1024

  tickd-host vfio 0000:3b:00.0 --yes

  tickd-host vfio 0000:3b:00.0 --undo
"""
RECORD_FORMAT = 1
TOOL_DIRECTORIES = ("usr/local/sbin", "usr/local/bin", "usr/sbin", "usr/bin", "sbin", "bin")
PACKAGES = {"dpdk-devbind.py": "dpdk", "dpdk-hugepages.py": "dpdk", "ethtool": "ethtool", "ip": "iproute2",
            "modprobe": "kmod", "timedatectl": "systemd", "update-grub": "grub2-common"}
PCI_ADDRESS = re.compile(r"([0-9a-f]{4,}:)?[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]")
HARMLESS_DRIVERS = ("", "vfio-pci", "pci-stub", "pcieport")


class Refusal(Exception):
    """A sentence for the operator: the cause and the fix."""


class LeftForBoot(Refusal):
    """A step that has failed now, but can be expected to work at a boot."""


class Host:
    """The files and tools under one root. Nothing outside it is read or run."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def path(self, name: str) -> Path:
        return self.root / name.lstrip("/")

    def read(self, name: str) -> str:
        try:
            return self.path(name).read_text().strip()
        except (FileNotFoundError, NotADirectoryError):
            return ""

    def link_name(self, name: str) -> str:
        return self.path(name).resolve().name if self.path(name).exists() else ""

    def find_tool(self, tool: str) -> Path | None:
        return next((path for place in TOOL_DIRECTORIES if (path := self.root / place / tool).exists()), None)

    def run(self, tool: str, *arguments: str) -> str:
        program = self.find_tool(tool)
        if not program:
            raise Refusal(f"{tool} is missing; install the package {PACKAGES[tool]}")
        done = subprocess.run([program, *arguments], capture_output=True, text=True, check=False,
                              env={**os.environ, "LC_ALL": "C"})
        if done.returncode:
            said = (done.stderr or done.stdout).strip()
            raise Refusal(f"'{shlex.join([tool, *arguments])}' failed: {said}")
        return done.stdout


# Settings. A value is text, and "" is the lack of one.


class Setting:
    is_undone = True
    outlasts_boot = False
    may_refuse = False

    def __init__(self, host: Host, target: str) -> None:
        self.host, self.target = host, target
        self.key = f"{type(self).__name__} {target}"

    def get(self) -> str:
        return self.host.read(self.target)

    def check(self, value: str) -> None:
        """Refuses, before anything has changed, a value that cannot safely be set."""

    def command(self, value: str) -> list[str]:
        """The tool that sets it, if it is not a plain write."""
        return []

    def describe(self, value: str) -> str:
        return shlex.join(self.command(value)) or f"echo {shlex.quote(value)} > {self.target}"

    def set(self, value: str) -> None:
        if command := self.command(value):
            self.host.run(*command)
        else:
            self.host.path(self.target).write_text(value + "\n")


class KernelValue(Setting):
    pass


class InterruptCores(Setting):
    may_refuse = True  # The kernel places some interrupts itself.


class Hugepages(Setting):
    def figure(self, name: str) -> str:
        return self.host.read(f"/sys/devices/system/node/node{self.target}"
                              f"/hugepages/hugepages-2048kB/{name}_hugepages")

    def get(self) -> str:
        return self.figure("nr")

    def check(self, value: str) -> None:
        used = int(self.get() or "0") - int(self.figure("free") or "0")
        if int(value) < used:
            raise Refusal(f"{used} pages of node {self.target} are in use, which is more than {value}; "
                          "count every program's pages, or stop the one that has them")

    def command(self, value: str) -> list[str]:
        size = f"{int(value) * 2}M"
        return ["dpdk-hugepages.py", "--node", self.target, "--pagesize", "2M", "--reserve", size]

    def set(self, value: str) -> None:
        try:
            super().set(value)
        except Refusal as refusal:
            if "Unable to set pages" not in str(refusal):
                raise
            raise LeftForBoot(f"{refusal}\nThe node's memory is in use or too fragmented: "
                              "the step is recorded, and will be done at the next boot") from None


class BootOptions(Setting):
    outlasts_boot = True

    def file(self) -> str:
        return f"/etc/default/grub.d/tickd-{self.target}.cfg"

    def get(self) -> str:
        found = re.search(r'"\$GRUB_CMDLINE_LINUX (.*)"', self.host.read(self.file()))
        return found[1] if found else ""

    def describe(self, value: str) -> str:
        return (f"write '{value}' to" if value else "remove") + f" {self.file()}; update-grub"

    def check(self, value: str) -> None:
        """Of two lists of cores the kernel keeps only one, and says so only in its log."""
        defaults = self.host.path("/etc/default")
        for path in [defaults / "grub", *sorted(defaults.glob("grub.d/*.cfg"))]:
            if path == self.host.path(self.file()) or not path.exists():
                continue
            text = re.sub(r"#.*", "", path.read_text(errors="replace"))
            for option in value.split():
                for theirs in re.findall(rf"""(?<![\w.]){option.split('=')[0]}=[^\s"']*""", text):
                    if theirs != option:
                        raise Refusal(f"/{path.relative_to(self.host.root)} has {theirs}, which conflicts "
                                      f"with {option}; remove it there first")

    def store(self, value: str) -> None:
        path = self.host.path(self.file())
        path.parent.mkdir(parents=True, exist_ok=True)
        if value:
            path.write_text(f'# By tickd-host.\nGRUB_CMDLINE_LINUX="$GRUB_CMDLINE_LINUX {value}"\n')
        else:
            path.unlink(missing_ok=True)

    def set(self, value: str) -> None:
        old = self.get()
        self.store(value)
        try:
            self.host.run("update-grub")
        except BaseException:  # Ctrl-C too, or the next run would find nothing to do.
            self.store(old)
            raise
        print("The kernel's options change at the next boot.")


class Module(Setting):
    is_undone = False  # Another device may have come to use it.

    def get(self) -> str:
        return "loaded" if self.host.path("/sys/module/" + self.target.replace("-", "_")).exists() else ""

    def command(self, value: str) -> list[str]:
        return ["modprobe", self.target]


class Driver(Setting):
    def get(self) -> str:
        return self.host.link_name(f"/sys/bus/pci/devices/{self.target}/driver")

    def command(self, value: str) -> list[str]:
        return ["dpdk-devbind.py", f"--bind={value}" if value else "--unbind", self.target]

    def check(self, value: str) -> None:
        # dpdk-devbind.py sees only IPv4's main table, and no bond, bridge or VLAN above the port.
        if value == "vfio-pci" and self.target in carriers_of_routes(self.host, is_configured):
            raise Refusal(f"the host has routes through {self.target}, and would lose them; take its "
                          "interface out of the host's network settings first")
        if self.get() == "vfio-pci":  # The kernel would wait for its user, for ever.
            device = "/dev/vfio/" + self.host.link_name(f"/sys/bus/pci/devices/{self.target}/iommu_group")
            for descriptor in self.host.root.glob("proc/[0-9]*/fd/*"):
                if os.path.realpath(descriptor) == device:
                    raise Refusal(f"process {descriptor.parts[-3]} is using {self.target}; stop it first")

    def set(self, value: str) -> None:
        super().set(value)
        if self.get() != value:  # The tool declines, or fails, with a status of 0.
            raise Refusal(f"dpdk-devbind.py left {self.target} with {self.get() or 'no driver'}; see dmesg")


class Owner(Setting):
    is_undone = False  # The file goes with the binding.

    def get(self) -> str:
        path = self.host.path(self.target)
        return str(path.stat().st_uid) if path.exists() else ""

    def describe(self, value: str) -> str:
        return f"chown {pwd.getpwuid(int(value)).pw_name} {self.target}"

    def set(self, value: str) -> None:
        os.chown(self.host.path(self.target), int(value), -1)


class LinkState(Setting):
    def get(self) -> str:
        return "up" if int(self.host.read(f"/sys/class/net/{self.target}/flags") or "0", 16) & 1 else "down"

    def command(self, value: str) -> list[str]:
        return ["ip", "link", "set", "dev", self.target, value]


class Ethtool(Setting):
    """Its target is the interface, the option that sets it, and its name, as in "eth1 -L combined"."""

    def values(self) -> list[str]:
        """The most that it can be, where ethtool says, and then what it is. None if the driver lacks it."""
        interface, option, name = self.target.split()
        try:
            shown = self.host.run("ethtool", option.lower(), interface)
        except Refusal as refusal:
            if "not supported" not in str(refusal):
                raise
            return []
        return re.findall(rf"^{name}:\s+(\d+|on|off)$", shown, re.IGNORECASE | re.MULTILINE)

    def get(self) -> str:
        return (self.values() or [""])[-1]

    def command(self, value: str) -> list[str]:
        interface, option, name = self.target.split()
        return ["ethtool", option, interface, name, value]


KINDS = {kind.__name__: kind for kind in Setting.__subclasses__()}
Wanted = list[tuple[Setting, str]]


class Record:
    """How a step was asked for, and what each setting that it changed was before."""

    def __init__(self, host: Host, name: str) -> None:
        self.host, self.path = host, host.path(f"/var/lib/tickd-host/{name}.json")
        self.boot = host.read("/proc/sys/kernel/random/boot_id")
        try:
            saved: dict[str, Any] = json.loads(self.path.read_text()) if self.path.exists() else {}
            if saved.get("format", RECORD_FORMAT) > RECORD_FORMAT:
                raise Refusal(f"{self.path} is of a later release; upgrade tickd")
            self.arguments: list[str] = saved.get("arguments", [])
            self.before: dict[str, str] = {key: value for key, value in saved.get("before", {}).items()
                                           if self.setting(key).outlasts_boot or saved["boot"] == self.boot}
        except (AttributeError, KeyError, TypeError, ValueError) as fault:
            raise Refusal(f"{self.path} is damaged ({fault}); remove it, and do the step again") from None

    def setting(self, key: str) -> Setting:
        kind, target = key.split(" ", 1)
        return KINDS[kind](self.host, target)

    def original(self, setting: Setting) -> str:
        return self.before[setting.key] if setting.key in self.before else setting.get()

    def save(self) -> None:
        text = json.dumps({"format": RECORD_FORMAT, "arguments": self.arguments, "boot": self.boot,
                           "before": self.before}, indent=1)
        with self.path.with_suffix(".new").open("w") as file:
            file.write(text + "\n")
            file.flush()
            os.fsync(file.fileno())
        self.path.with_suffix(".new").replace(self.path)


# Devices


def is_default(route: dict[str, Any]) -> bool:
    return route.get("dst") == "default"


def is_configured(route: dict[str, Any]) -> bool:
    """Not one that any link gets by being up."""
    return route.get("type", "unicast") == "unicast" and not route["dst"].startswith(("fe80:", "169.254."))


def carriers_of_routes(host: Host, counts: Callable[[dict[str, Any]], bool]) -> set[str]:
    """Interfaces, those under them in a bond, bridge or VLAN, and all their PCI addresses."""
    waiting = [hop["dev"] for family in ("-4", "-6")
               for route in json.loads(host.run("ip", "-j", family, "route", "show", "table", "all") or "[]")
               if counts(route) for hop in route.get("nexthops", [route]) if "dev" in hop]
    carriers: set[str] = set()
    while waiting:
        interface = waiting.pop()
        folder = host.path(f"/sys/class/net/{interface}")
        carriers |= {interface, address_of(host, interface),
                     host.link_name(f"/sys/class/net/{interface}/device/physfn")}
        waiting += {lower.name.removeprefix("lower_") for lower in folder.glob("lower_*")} - carriers
    return carriers - {""}


def refuse_default_route(host: Host, device: str) -> None:
    if device in carriers_of_routes(host, is_default):
        raise Refusal(f"{device} carries a default route, and changing it could cut this host off; "
                      "use another port for market data")


def address_of(host: Host, interface: str) -> str:
    parts = host.path(f"/sys/class/net/{interface}/device").resolve().parts
    return next((part for part in reversed(parts) if PCI_ADDRESS.fullmatch(part)), "")


def check_interface(host: Host, interface: str) -> None:
    if not host.path(f"/sys/class/net/{interface}/flags").exists():
        raise Refusal(f"there is no interface {interface}; 'ip link' lists them")


def pci_address(host: Host, device: str) -> str:
    if found := PCI_ADDRESS.fullmatch(device.lower()):
        return found[0] if found[1] else "0000:" + found[0]
    if address := address_of(host, device):
        return address
    raise Refusal(f"there is no PCI device {device}; 'dpdk-devbind.py --status' lists them, "
                  "and a port that is bound already has only its address")


def is_present(host: Host, device: str) -> bool:
    return any(host.path(f"/sys/{place}/{device}").exists() for place in ("class/net", "bus/pci/devices"))


def is_network_device(host: Host, address: str) -> bool:
    return host.read(f"/sys/bus/pci/devices/{address}/class").startswith("0x02")


def parse_cores(text: str) -> set[int]:
    cores: set[int] = set()
    for part in filter(None, text.split(",")):
        found = re.fullmatch(r"(\d{1,4})(?:-(\d{1,4}))?", part.strip())
        if not found or int(found[1]) > int(found[2] or found[1]):
            raise Refusal(f"cores are listed as in 2-5,8, not '{text}'")
        cores.update(range(int(found[1]), int(found[2] or found[1]) + 1))
    return cores


def format_cores(cores: set[int]) -> str:
    firsts = sorted(core for core in cores if core - 1 not in cores)
    lasts = sorted(core for core in cores if core + 1 not in cores)
    return ",".join(str(first) if first == last else f"{first}-{last}" for first, last in zip(firsts, lasts))


# Steps


def want_hugepages(host: Host, options: argparse.Namespace, record: Record) -> Wanted:
    wanted: Wanted = []
    for word in options.what:
        found = re.fullmatch(r"(\d{1,3})=(\d{1,9})", word)
        if not found:
            raise Refusal(f"give each node and its 2 MB pages as in 0=1024, not '{word}'")
        node, pages = str(int(found[1])), int(found[2])
        total = re.search(r"MemTotal:\s+(\d+)", host.read(f"/sys/devices/system/node/node{node}/meminfo"))
        if not total:
            raise Refusal(f"there is no NUMA node {node}; 'lscpu' lists them")
        if any(setting.target == node for setting, _ in wanted):
            raise Refusal(f"node {node} is given twice; add its pages up")
        gigabytes = host.read(f"/sys/devices/system/node/node{node}"
                              "/hugepages/hugepages-1048576kB/nr_hugepages")
        most = max(int(total[1]) // 2048 * 9 // 10 - int(gigabytes or "0") * 512, 0)
        if pages > most:
            raise Refusal(f"node {node} can spare {most} pages at most: 90% of its memory, less 1 GB pages")
        wanted.append((Hugepages(host, node), str(pages)))
    return wanted


def want_iommu(host: Host, options: argparse.Namespace, record: Record) -> Wanted:
    intel = "GenuineIntel" in host.read("/proc/cpuinfo")  # AMD's is on by default.
    return [(BootOptions(host, "iommu"), "intel_iommu=on iommu=pt" if intel else "iommu=pt")]


def want_vfio(host: Host, options: argparse.Namespace, record: Record) -> Wanted:
    address = options.what[0]
    folder = f"/sys/bus/pci/devices/{address}"
    if not is_network_device(host, address):
        raise Refusal(f"there is no network device {address}; 'dpdk-devbind.py --status' lists them")
    if Driver(host, address).get() == "mlx5_core":
        raise Refusal(f"{address} is an mlx5, which needs its kernel driver; use 'tickd-host mlx5'")
    group = host.link_name(f"{folder}/iommu_group")
    if not group:
        raise Refusal("vfio needs the IOMMU; turn on VT-d or AMD-Vi in the firmware, "
                      "run 'tickd-host iommu' and reboot")
    try:
        owner = pwd.getpwnam(options.user).pw_uid
    except KeyError:
        raise Refusal(f"there is no user {options.user}; name the plant's with --user") from None
    for member in sorted(host.path(f"{folder}/iommu_group/devices").glob("*")):
        driver = Driver(host, member.name).get()
        if member.name != address and driver not in HARMLESS_DRIVERS:
            refuse_default_route(host, member.name)
            if not is_network_device(host, member.name):
                raise Refusal(f"{address} shares its IOMMU group with {member.name} ({driver}), so vfio "
                              "could not open it; move the card to another slot, or use af_xdp")
            print(f"{member.name} is in the same IOMMU group, and has to leave {driver} too.")
    print(f"In the config: {{driver: pci, device: \"{address}\"}}")
    return [(Module(host, "vfio-pci"), "loaded"), (Driver(host, address), "vfio-pci"),
            (Owner(host, f"/dev/vfio/{group}"), str(owner))]


def where_supported(wanted: Wanted) -> Wanted:
    return [(setting, value) for setting, value in wanted if setting.get()]


def want_mlx5(host: Host, options: argparse.Namespace, record: Record) -> Wanted:
    interface = options.what[0]
    check_interface(host, interface)
    if host.link_name(f"/sys/class/net/{interface}/device/driver") != "mlx5_core":
        raise Refusal(f"{interface} is not an mlx5; use 'tickd-host vfio' or 'tickd-host af_xdp'")
    print(f"In the config: {{driver: pci, device: \"{address_of(host, interface)}\"}}")
    # Pause frames would only move a backlog into the switch, where its loss is not counted.
    return [(Module(host, "ib_uverbs"), "loaded"), (Module(host, "mlx5_ib"), "loaded"),
            *where_supported([(Ethtool(host, f"{interface} -A {way}"), "off") for way in ("rx", "tx")]),
            (LinkState(host, interface), "up")]


def want_af_xdp(host: Host, options: argparse.Namespace, record: Record) -> Wanted:
    interface = options.what[0]
    check_interface(host, interface)
    queues, ring = Ethtool(host, f"{interface} -L combined"), Ethtool(host, f"{interface} -G rx")
    if not int((queues.values() or ["0"])[0]):  # Some drivers, such as mlx4, count RX and TX apart.
        queues = Ethtool(host, f"{interface} -L rx")
    most = int((queues.values() or ["1"])[0]) or 1
    if not 1 <= options.queues <= min(most, 64):
        raise Refusal(f"{interface} can have from 1 to {min(most, 64)} queues for af_xdp")
    wanted: Wanted = [(queues, str(options.queues))] if most > 1 else []
    # The last two keep the NIC's interrupts off for as long as tickd polls.
    return wanted + where_supported([
        (ring, str(min(int((ring.values() or ["0"])[0]), 4096))),
        (KernelValue(host, f"/sys/class/net/{interface}/napi_defer_hard_irqs"), "2"),
        (KernelValue(host, f"/sys/class/net/{interface}/gro_flush_timeout"), "200000"),
        (LinkState(host, interface), "up")])


def want_cores(host: Host, options: argparse.Namespace, record: Record) -> Wanted:
    cores, online = parse_cores(options.what[0]), parse_cores(host.read("/sys/devices/system/cpu/online"))
    if not cores or cores - online:
        raise Refusal(f"choose among this host's cores, which are {format_cores(online)}")
    if 0 in cores:
        raise Refusal("core 0 does work for the kernel that cannot be moved; choose others")
    listed, rest = format_cores(cores), online - cores
    wanted: Wanted = [(BootOptions(host, "cores"), f"isolcpus=managed_irq,domain,{listed} nohz_full={listed} "
                                                   f"rcu_nocbs={listed} irqaffinity={format_cores(rest)}")]
    for path in sorted(host.root.glob("proc/irq/*/smp_affinity_list"), key=lambda path: int(path.parts[-2])):
        interrupt = InterruptCores(host, f"/{path.relative_to(host.root)}")
        allowed = parse_cores(record.original(interrupt))
        if allowed & cores and path.stat().st_mode & 0o200:
            wanted.append((interrupt, format_cores(allowed & rest or rest)))
    return wanted + where_supported([
        (KernelValue(host, f"/sys/devices/system/cpu/cpu{core}/cpufreq/scaling_governor"), "performance")
        for core in sorted(cores)])


STEPS: dict[str, Callable[[Host, argparse.Namespace, Record], Wanted]] = {
    "hugepages": want_hugepages, "iommu": want_iommu, "vfio": want_vfio, "mlx5": want_mlx5,
    "af_xdp": want_af_xdp, "cores": want_cores}
DEVICE_STEPS = ("vfio", "mlx5", "af_xdp")


def check_clock(host: Host) -> None:
    source = host.read("/sys/devices/system/clocksource/clocksource0/current_clocksource")
    print(f"The clock source is {source}.")
    if host.find_tool("chronyc"):
        try:
            tracking = host.run("chronyc", "-c", "tracking").split(",")
            print(f"chrony follows {tracking[1] or 'nothing'}, "
                  f"and the clock is {abs(float(tracking[4])) * 1e6:.1f} us from it.")
        except Refusal:
            print("chrony is not running.")
    if host.run("timedatectl", "show", "--property=NTPSynchronized", "--value").strip() != "yes":
        raise Refusal("the clock is not synchronised; start chrony, or linuxptp's ptp4l and phc2sys")
    if source not in ("tsc", "kvm-clock", "hyperv_clocksource_tsc_page"):
        raise Refusal(f"{source} is slow to read; dmesg says why the kernel does not use tsc")
    print("The clock is synchronised.")


# Planning and acting


def is_agreed(options: argparse.Namespace) -> bool:
    if options.yes or (sys.stdin.isatty() and input("Go ahead? [y/N] ").strip().lower() in ("y", "yes")):
        return True
    print("Nothing was changed; --yes carries the plan out.")
    return False


def carry_out(changes: Wanted, record: Record) -> None:
    for setting, value in changes:
        if setting.is_undone:
            record.before.setdefault(setting.key, setting.get())
            record.save()
        try:
            setting.set(value)
        except OSError as fault:
            if not setting.may_refuse or isinstance(fault, PermissionError) and os.geteuid():
                raise Refusal(f"cannot {setting.describe(value)}: {fault.strerror}") from None
            print(f"The kernel keeps {setting.target} as it is.")


def do_step(host: Host, options: argparse.Namespace) -> None:
    name = options.step
    if options.step == "vfio":
        options.what = [pci_address(host, options.what[0])]
    if options.step in DEVICE_STEPS:
        name += "-" + options.what[0]
    record = Record(host, name)
    if options.step in DEVICE_STEPS:
        if options.undo and not is_present(host, options.what[0]):
            record.before = {}
        if record.before or not options.undo:  # Only to forget a step touches nothing.
            refuse_default_route(host, options.what[0])
    wanted = [] if options.undo else STEPS[options.step](host, options, record)
    keys = {setting.key for setting, _ in wanted}
    dropped = [(record.setting(key), old) for key, old in reversed(record.before.items()) if key not in keys]
    changes = [(setting, value) for setting, value in dropped + wanted if setting.get() != value]
    arguments = [] if options.undo else [options.step, *options.what, *{
        "vfio": ["--user", options.user], "af_xdp": ["--queues", str(options.queues)]}.get(options.step, [])]
    if not changes and arguments == record.arguments:
        print("Nothing to do.")
        return
    for setting, value in changes:
        setting.check(value)

    print("Plan:")
    for setting, value in changes:
        print(f"  {setting.describe(value)}" + (f"   (now {now})" if (now := setting.get()) else ""))
    print(f"  {'forget' if options.undo else 'record'} the step, which is done again at each boot")
    if not is_agreed(options):
        return
    record.path.parent.mkdir(parents=True, exist_ok=True)
    with (record.path.parent / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        try:
            carry_out(changes, record)
        except LeftForBoot:
            record.arguments = arguments
            record.save()
            raise
        record.arguments = arguments
        record.before = {key: old for key, old in record.before.items() if key in keys}
        if options.undo:
            record.path.unlink()
        else:
            record.save()
    print("Done.")


def recorded_steps(host: Host) -> list[str]:
    # Hugepages first, while memory is in one piece.
    names = sorted(path.stem for path in host.root.glob("var/lib/tickd-host/*.json"))
    return sorted(names, key=lambda name: name != "hugepages")


def show_status(host: Host) -> None:
    steps = filter(None, (Record(host, name).arguments for name in recorded_steps(host)))
    print("\n".join(map(shlex.join, steps)) or "No step is in force.")


def repeat_step(host: Host, name: str, yes: bool) -> None:
    if arguments := Record(host, name).arguments:
        do_step(host, parse(arguments + ["--yes"] * yes))


class HelpFormat(argparse.RawDescriptionHelpFormatter):
    def add_usage(self, usage: Any, actions: Any, groups: Any, prefix: str | None = None) -> None:
        super().add_usage(usage, actions, groups, "Usage: ")  # As help2man knows it.


def parse(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "tickd-host", usage="tickd-host [OPTION...] STEP [ARGUMENT...]", description=STEPS_HELP,
        epilog=EXAMPLES, formatter_class=HelpFormat)
    parser.add_argument("step", choices=[*STEPS, "clock", "status", "boot"], help=argparse.SUPPRESS,
                        metavar="STEP")
    parser.add_argument("what", nargs="*", default=[], help=argparse.SUPPRESS)
    parser.add_argument("-y", "--yes", action="store_true", help="carry the plan out without asking")
    parser.add_argument("--undo", action="store_true", help="put back what the step changed")
    parser.add_argument("--user", default="tickd", help="for vfio: whom the plant runs as (default tickd)")
    parser.add_argument("--queues", type=int, default=1, metavar="N", help="for af_xdp: how many (default 1)")
    parser.add_argument("--root", type=Path, default=Path("/"), metavar="DIR",
                        help="use the files and tools under DIR in place of this host's")
    parser.add_argument("--version", action="version", version="tickd-host @version@")
    options = parser.parse_intermixed_args(arguments)

    given = len(options.what)
    if options.step in DEVICE_STEPS and (given != 1 or not re.fullmatch(r"\w[^/\s]*", options.what[0])):
        parser.error(f"{options.step} takes one device")
    if options.step in ("hugepages", "cores") and not given and not options.undo:
        parser.error("hugepages takes NODE=PAGES, as in 0=1024, and cores a list, as in 2-5")
    if given > {"hugepages": given, "cores": 1}.get(options.step, int(options.step in DEVICE_STEPS)):
        parser.error(f"too many arguments for {options.step}")
    if options.undo and options.step not in STEPS:
        parser.error(f"{options.step} has nothing to undo")
    return options


def attempt(work: Callable[..., None], *arguments: Any) -> int:
    """Gives the exit status."""
    try:
        work(*arguments)
    except Refusal as refusal:
        print(f"tickd-host: {refusal}", file=sys.stderr)
    except (EOFError, KeyboardInterrupt):
        sys.exit("\ntickd-host: interrupted")
    except BlockingIOError:
        print("tickd-host: another step is under way; wait for it", file=sys.stderr)
    except OSError as fault:
        advice = "; run it as root" if isinstance(fault, PermissionError) else ""
        print(f"tickd-host: {fault.filename}: {fault.strerror}{advice}", file=sys.stderr)
    else:
        return 0
    return 1


def main(arguments: list[str]) -> int:
    options = parse(arguments)
    host = Host(options.root.resolve())
    if options.step == "clock":
        return attempt(check_clock, host)
    if options.step == "status":
        return attempt(show_status, host)
    if options.step == "boot":  # One step that fails does not stop the rest.
        statuses = [attempt(repeat_step, host, name, options.yes) for name in recorded_steps(host)]
        return max(statuses, default=0)
    return attempt(do_step, host, options)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
