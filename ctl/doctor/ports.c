/* ctl/doctor/ports.c - devices, their drivers and the IOMMU, and the ports that clients use. */
#include <net/if.h>
#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "ctl/doctor/doctor.h"
#include "dataplane/net/interface.h"

#define AF_XDP_MTU_MAX 3498 /* What the driver fits in a page. */

static bool fail(struct examination *exam, const char *check, const struct port_options *port,
                 const char *fix, const char *fault)
{
    judge(exam, check, VERDICT_FAIL, fix, "port %s: %s", port->name, fault);
    return false;
}

static bool has_dpdk_driver(struct examination *exam, const struct port_options *port,
                            const char *name)
{
    g_autofree char *package = g_strdelimit(g_strdup(name), "_", '-');
    /* With no folder of drivers, DPDK is not Debian's. */
    return !*host_glob(exam, "/usr/lib/*/dpdk/pmds-*") ||
           *host_glob(exam, phrase(exam, "/usr/lib/*/dpdk/pmds-*/librte_net_%s.so*", name)) ||
           fail(exam, "drivers", port,
                phrase(exam, "apt install librte-net-%s%s23", package,
                       strcmp(name, "mlx5") ? "" : "-"),
                phrase(exam, "DPDK's %s driver is not installed", name));
}

/* /sys shows the namespace that mounted it, which need not be ours. */
static struct interface look_up(struct examination *exam, const char *name)
{
    if (!*exam->root)
        return interface_named(name);
    const char *folder = phrase(exam, "/sys/class/net/%s", name);
    bool carrier = host_number(exam, phrase(exam, "%s/carrier", folder), "") == 1;
    return (struct interface){
        .index = host_has(exam, folder),
        .flags = carrier ? IFF_RUNNING : 0,
        .mtu = MAX(host_number(exam, phrase(exam, "%s/mtu", folder), ""), 0),
        .queues = g_strv_length((char **)host_glob(exam, phrase(exam, "%s/queues/rx-*", folder))),
    };
}

static bool has_link(struct examination *exam, const struct port_options *port, const char *name)
{
    return look_up(exam, name).flags & IFF_RUNNING ||
           fail(exam, "ports", port, phrase(exam, "ip link set %s up, and check its cable", name),
                phrase(exam, "the link of %s is down", name));
}

static bool carries_default_route(struct examination *exam, const char *name)
{
    return strstr(host_text(exam, "/proc/net/route"), phrase(exam, "\n%s\t00000000\t", name));
}

static bool check_interface(struct examination *exam, const struct port_options *port)
{
    const char *name = port->device;
    struct interface interface = look_up(exam, name);
    if (!interface.index)
        return fail(exam, "ports", port, "name one that 'ip link' lists",
                    phrase(exam, "there is no interface %s", name));
    if (port->driver == DRIVER_AF_PACKET)
        return has_dpdk_driver(exam, port, "af_packet") && has_link(exam, port, name);
    const char *prepare =
        phrase(exam, "tickd-host af_xdp %s --queues %zu", name, MAX(port->queues, 1));
    if (carries_default_route(exam, name))
        return fail(
            exam, "ports", port, "use another interface, or af_packet",
            phrase(exam, "af_xdp would take %s, and its default route, from the host", name));
    if (interface.mtu > AF_XDP_MTU_MAX)
        return fail(exam, "ports", port, phrase(exam, "ip link set %s mtu 1500", name),
                    phrase(exam, "af_xdp cannot take an MTU of %zu", interface.mtu));
    if (port->queues ? port->queues > interface.queues : interface.queues > QUEUES_MAX)
        return fail(exam, "ports", port, prepare,
                    phrase(exam, "%s has %zu queues", name, interface.queues));
    if (port->queues && port->queues < interface.queues)
        judge(exam, "ports", VERDICT_WARN,
              phrase(exam, "%s, or steer the groups with ethtool -N", prepare),
              "port %s reads %zu of the %zu queues of %s, and misses what lands on the rest",
              port->name, port->queues, interface.queues, name);
    return has_dpdk_driver(exam, port, "af_xdp") && has_link(exam, port, name);
}

static bool check_mlx5(struct examination *exam, const struct port_options *port,
                       const char *folder)
{
    const char *path = *host_glob(exam, phrase(exam, "%s/net/*", folder));
    const char *name = path ? strrchr(path, '/') + 1 : "INTERFACE";
    if (!*host_glob(exam, phrase(exam, "%s/infiniband_verbs/*", folder)))
        return fail(exam, "drivers", port, phrase(exam, "tickd-host mlx5 %s", name),
                    "the kernel's verbs modules are not loaded");
    return has_dpdk_driver(exam, port, "mlx5") && (!path || has_link(exam, port, name));
}

static bool check_group(struct examination *exam, const struct port_options *port,
                        const char *folder)
{
    static const char *const harmless[] = {"", "vfio-pci", "pci-stub", "pcieport", NULL};
    for (const char *const *member =
             host_glob(exam, phrase(exam, "%s/iommu_group/devices/*", folder));
         *member; member++) {
        const char *address = strrchr(*member, '/') + 1;
        const char *driver =
            host_link(exam, phrase(exam, "/sys/bus/pci/devices/%s/driver", address));
        if (!g_strv_contains(harmless, driver))
            return fail(
                exam, "iommu", port,
                phrase(exam, "tickd-host vfio %s, or move the card to another slot", address),
                phrase(exam, "%s is in its IOMMU group, and still has the driver %s", address,
                       driver));
    }
    return true;
}

static bool may_open(struct examination *exam, const char *device)
{
    struct stat file;
    const struct passwd *user = unit_instance(exam) ? getpwnam("tickd") : NULL;
    return user ? stat(host_path(exam, device), &file) == 0 && file.st_uid == user->pw_uid
                : access(host_path(exam, device), R_OK | W_OK) == 0;
}

static bool check_pci(struct examination *exam, const struct port_options *port)
{
    const char *folder = device_folder(exam, port),
               *bind = phrase(exam, "tickd-host vfio %s", port->device);
    if (!host_has(exam, folder))
        return fail(exam, "ports", port, "name one that 'dpdk-devbind.py --status' lists",
                    phrase(exam, "there is no PCI device %s", port->device));
    const char *driver = host_link(exam, phrase(exam, "%s/driver", folder));
    if (strcmp(driver, "mlx5_core") == 0)
        return check_mlx5(exam, port, folder);
    const char *group = host_link(exam, phrase(exam, "%s/iommu_group", folder));
    if (!*group)
        fail(exam, "iommu", port,
             "turn on VT-d or AMD-Vi in the firmware, run tickd-host iommu, and reboot",
             "the IOMMU is off");
    if (strcmp(driver, "vfio-pci") != 0)
        return fail(
            exam, "drivers", port, bind,
            phrase(exam, "%s has %s, not vfio-pci", port->device, *driver ? driver : "no driver"));
    if (!*group || !check_group(exam, port, folder))
        return false;
    const char *device = phrase(exam, "/dev/vfio/%s", group);
    if (!may_open(exam, device) && !host_has(exam, phrase(exam, "/dev/vfio/noiommu-%s", group)))
        return fail(exam, "drivers", port, phrase(exam, "%s --user USER", bind),
                    phrase(exam, "the plant's user cannot open %s", device));
    if (!port->address && port->igmp != IGMP_OFF)
        judge(exam, "ports", VERDICT_WARN, "give the port an 'address'",
              "port %s joins from 0.0.0.0, which some switches ignore", port->name);
    return true;
}

static bool check_memif(struct examination *exam, const struct port_options *port)
{
    g_autofree char *folder = g_path_get_dirname(port->device);
    const char *instance = unit_instance(exam);
    bool is_units = instance && strcmp(folder, phrase(exam, "/run/tickd/%s", instance)) == 0;
    return (is_units || *folder != '/' || host_has(exam, folder) ||
            fail(exam, "ports", port, phrase(exam, "mkdir -p %s", folder),
                 "its folder is missing")) &&
           has_dpdk_driver(exam, port, "memif");
}

void examine_ports(struct examination *exam)
{
    static const char *const drivers[] = {DRIVER_NAMES};
    const struct capture_options *options = &exam->config->capture;
    for (const struct port_options *port = options->ports;
         port < options->ports + options->port_count; port++)
        if (port->driver != DRIVER_VDEV &&
            (port->driver == DRIVER_PCI     ? check_pci
             : port->driver == DRIVER_MEMIF ? check_memif
                                            : check_interface)(exam, port))
            judge(exam, "ports", VERDICT_OK, NULL, "port %s: %s is ready for %s", port->name,
                  port->device, drivers[port->driver]);
}

static bool is_the_plants(const struct examination *exam, const char *list, int port)
{
    const json_t *ports = json_object_get(exam->status, list);
    for (size_t p = 0; p < json_array_size(ports); p++)
        if (json_integer_value(json_array_get(ports, p)) == port)
            return true;
    return false;
}

void examine_listeners(struct examination *exam)
{
    const char *sockets =
        phrase(exam, "%s%s", host_text(exam, "/proc/net/tcp"), host_text(exam, "/proc/net/tcp6"));
    for (size_t l = 0; l < exam->config->listener_count; l++) {
        const struct listen_config *listener = &exam->config->listeners[l];
        int port = listener->port;
        if (port && !listener->may_move && !is_the_plants(exam, "listeners", port) &&
            !is_the_plants(exam, "httpListeners", port) &&
            g_regex_match_simple(phrase(exam, ":%04X 0+:0000 0A ", port), sockets, 0, 0))
            judge(exam, "listeners", listener->address ? VERDICT_WARN : VERDICT_FAIL,
                  phrase(exam, "choose another, or stop what 'ss -ltnp sport = %d' shows", port),
                  "another program listens on port %d", port);
    }
}
