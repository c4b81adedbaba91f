/* ctl/doctor/system.c - the clock, the process's limits and privileges, and the disk. */
#include <inttypes.h>
#include <linux/capability.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "ctl/doctor/doctor.h"
#include "dataplane/net/port.h"

#define CLOCK_ERROR_MAX_US 1000
#define FILES_LEAST 4096
#define SESSION_HOURS 8
#define DISK_PER_JOURNAL_BYTE 3 /* The journal, the parts, and their copy at end of day. */
#define BIT(capability) (UINT64_C(1) << (capability))

void examine_clock(struct examination *exam)
{
    const char *source =
        host_text(exam, "/sys/devices/system/clocksource/clocksource0/current_clocksource");
    if (*source && strcmp(source, "tsc") != 0 && strcmp(source, "kvm-clock") != 0 &&
        strcmp(source, "hyperv_clocksource_tsc_page") != 0)
        judge(exam, "clock", VERDICT_WARN, "dmesg says why the kernel does not use tsc",
              "the clock source %s is slow to read", source);
    const struct timex *clock = exam->clock;
    if (clock && clock->status & STA_UNSYNC)
        judge(exam, "clock", VERDICT_WARN, "start chrony, or linuxptp's ptp4l and phc2sys",
              "the clock is not synchronised, so recvTime and the rollover may be off");
    else if (clock)
        judge(exam, "clock", clock->esterror > CLOCK_ERROR_MAX_US ? VERDICT_WARN : VERDICT_OK,
              "follow a nearer time server, or PTP",
              "the clock is synchronised, with an estimated error of %ld us", clock->esterror);
}

/* The name of systemd's drop-in for the port, or NULL if it needs no privilege. */
static const char *kind_of(struct examination *exam, const struct port_options *port)
{
    if (port->driver == DRIVER_PCI)
        return strcmp(host_link(exam, phrase(exam, "%s/driver", device_folder(exam, port))),
                      "mlx5_core")
                   ? "vfio"
                   : "mlx5";
    return port->driver == DRIVER_AF_PACKET ? "af_packet"
           : port->driver == DRIVER_AF_XDP  ? "af_xdp"
                                            : NULL;
}

static void check_drop_in(struct examination *exam, const struct port_options *port,
                          const char *kind)
{
    const char *folder =
        phrase(exam, "/etc/systemd/system/tickd@%s.service.d", unit_instance(exam));
    if (!host_has(exam, phrase(exam, "%s/%s.conf", folder, kind)))
        judge(exam, "limits",
              *host_glob(exam, phrase(exam, "%s/*.conf", folder)) ? VERDICT_WARN : VERDICT_FAIL,
              phrase(exam,
                     "mkdir -p %s && ln -s /usr/share/tickd/systemd/%s.conf %s && systemctl "
                     "daemon-reload",
                     folder, kind, folder),
              "port %s needs the privileges of the unit's drop-in %s.conf", port->name, kind);
}

static void check_privileges(struct examination *exam, const struct port_options *port,
                             const char *kind, uint64_t held)
{
    uint64_t needed = strcmp(kind, "vfio") ? BIT(CAP_NET_RAW) | BIT(CAP_NET_ADMIN) : 0;
    needed |= port->driver == DRIVER_AF_XDP ? BIT(CAP_SYS_ADMIN) : 0;
    if (needed & ~held)
        judge(exam, "limits", VERDICT_FAIL,
              phrase(exam, "run tickd as root, or under systemd with the drop-in %s.conf", kind),
              "port %s needs CAP_NET_RAW and CAP_NET_ADMIN%s", port->name,
              port->driver == DRIVER_AF_XDP ? ", and CAP_SYS_ADMIN" : "");
}

void examine_limits(struct examination *exam)
{
    const struct capture_options *options = &exam->config->capture;
    size_t before = json_array_size(exam->findings), locked = 0;
    bool by_unit = !exam->status && unit_instance(exam); /* Our own limits then say nothing. */
    const char *limits = phrase(exam, "%s/limits", process_folder(exam));
    const char *line =
        strstr(host_text(exam, phrase(exam, "%s/status", process_folder(exam))), "CapEff:");
    uint64_t held = line ? strtoull(line + strlen("CapEff:"), NULL, 16) : 0;
    for (size_t p = 0; p < options->port_count; p++) {
        const struct port_options *port = &options->ports[p];
        const char *kind = kind_of(exam, port);
        if (kind && by_unit)
            check_drop_in(exam, port, kind);
        else if (kind)
            check_privileges(exam, port, kind, held);
        locked += !kind ? 0
                  : port->driver == DRIVER_AF_PACKET
                      ? AF_PACKET_RING
                      : port_hugepage_memory(port, port_queue_count(options, p));
    }
    int64_t lockable = host_number(exam, limits, "Max locked memory");
    if (!by_unit && locked && !(held & BIT(CAP_IPC_LOCK)) && lockable < (int64_t)locked)
        judge(exam, "limits", VERDICT_FAIL, "ulimit -l unlimited, or LimitMEMLOCK=infinity",
              "the ports lock %zu MB of memory, and %" PRId64 " MB are allowed", locked / MIB,
              lockable / (int64_t)MIB);

    /* tickd raises its soft limit to the hard one, which follows it on the line. */
    const char *files = strstr(host_text(exam, limits), "Max open files");
    char *hard = NULL;
    if (!by_unit && files && strtoll(files + strlen("Max open files"), &hard, 10) >= 0 &&
        strtoull(hard, NULL, 10) - 1 < FILES_LEAST - 1)
        judge(exam, "limits", VERDICT_WARN, "ulimit -n 524288, or LimitNOFILE=524288",
              "only %llu files and clients can be open at once", strtoull(hard, NULL, 10));
    if (json_array_size(exam->findings) == before)
        judge(exam, "limits", VERDICT_OK, NULL, "privileges, locked memory and open files suffice");
}

/* By when each file was last written. */
static uint64_t busiest_hour_bytes(const char *directory)
{
    g_autofree char *journal = g_build_filename(directory, "journal", NULL);
    g_autoptr(GDir) files = g_dir_open(journal, 0, NULL);
    g_autoptr(GHashTable) hours = g_hash_table_new(NULL, NULL);
    uint64_t most = 0;
    for (const char *name; files && (name = g_dir_read_name(files));) {
        g_autofree char *path = g_build_filename(journal, name, NULL);
        struct stat file;
        if (!g_str_has_suffix(name, ".journal") || stat(path, &file) != 0)
            continue;
        void *hour = GSIZE_TO_POINTER(file.st_mtime / 3600);
        uint64_t bytes = GPOINTER_TO_SIZE(g_hash_table_lookup(hours, hour)) + file.st_size;
        g_hash_table_insert(hours, hour, GSIZE_TO_POINTER(bytes));
        most = MAX(most, bytes);
    }
    return most;
}

void examine_disk(struct examination *exam)
{
    const char *directory = exam->config->db;
    g_autofree char *place = g_canonicalize_filename(directory, NULL);
    struct statfs disk = {0};
    while (statfs(place, &disk) != 0 && place[1])
        strrchr(place, '/')[strrchr(place, '/') == place] = 0;
    if (!exam->status && !unit_instance(exam) && access(place, W_OK) != 0)
        judge(exam, "disk", VERDICT_FAIL, "run as its owner, or choose another --db",
              "this user cannot write to %s", place);
    if (disk.f_type == TMPFS_MAGIC)
        judge(exam, "disk", VERDICT_WARN, "put the plant on a disk",
              "%s is in memory, and a reboot loses it", place);

    double free_gb = (double)disk.f_bavail * disk.f_frsize / GIB;
    double hour_gb = (double)busiest_hour_bytes(directory) * DISK_PER_JOURNAL_BYTE / GIB;
    const char *fix = "make room: lower storage.keep_journal_for, or expire or move history with "
                      "'tickctl hdb'";
    if (hour_gb * KIB < 1)
        return judge(exam, "disk", free_gb < 1 ? VERDICT_WARN : VERDICT_OK, fix,
                     "%.1f GB are free, and there is too little journal yet to say for how long",
                     free_gb);
    double hours = free_gb / hour_gb;
    judge(exam, "disk",
          hours < 1               ? VERDICT_FAIL
          : hours < SESSION_HOURS ? VERDICT_WARN
                                  : VERDICT_OK,
          fix, "%.1f GB are free: %.1f hours like the journal's busiest, which takes %.2f GB",
          free_gb, hours, hour_gb);
}
