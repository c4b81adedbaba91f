/* ctl/doctor/memory.c - hugepages by node, their mount, ordinary memory, and what killed runs left.
 */
#include <inttypes.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "ctl/doctor/doctor.h"
#include "dataplane/net/port.h"

#define NODES_MAX 64
#define POOL "hugepages/hugepages-2048kB"

/* In pages of 2 MB. */
struct demand {
    int64_t ring, rdb, ports;
    int64_t on_node[NODES_MAX]; /* What wants hugepages on that node in particular. */
    int64_t huge, held; /* All that wants them, and how many of those the plant has already. */
};

static int64_t pages_for(size_t size)
{
    return align_up(size, HUGEPAGE_SIZE) / HUGEPAGE_SIZE;
}

static void want(struct demand *demand, int node, int64_t pages)
{
    demand->huge += pages;
    if (node >= 0 && node < NODES_MAX)
        demand->on_node[node] += pages;
}

static bool runs_on_huge(const struct examination *exam, const char *part)
{
    const json_t *memory = json_object_get(json_object_get(exam->status, "memory"), part);
    return !g_strcmp0(json_string_value(json_object_get(memory, "pages")), "huge");
}

static int64_t running_pages(const struct examination *exam, const char *part)
{
    const json_t *memory = json_object_get(json_object_get(exam->status, "memory"), part);
    return pages_for(json_integer_value(json_object_get(memory, "bytes")));
}

static size_t table_count(const struct config *config)
{
    struct error ignored;
    struct plant *plant = plant_exists(config->db) ? plant_read(config->db, &ignored) : NULL;
    struct schema *schema = config->schema ? schema_read(config->schema, &ignored) : NULL;
    size_t count = MAX(plant ? plant->schema->table_count : 0, schema ? schema->table_count : 0);
    plant_free(plant);
    schema_free(schema);
    return count ?: 2 + (size_t)__builtin_popcount(config->tables);
}

static struct demand work_out_demand(struct examination *exam)
{
    const struct capture_options *options = &exam->config->capture;
    struct error err;
    size_t rdb_size;
    if (!config_rdb_size(exam->config, table_count(exam->config), &rdb_size, &err))
        judge(exam, "memory", VERDICT_FAIL, "raise memory.rdb", "%s", err.text);
    struct demand demand = {.ring = pages_for(options->ring.size) + 1, .rdb = pages_for(rdb_size)};
    int cores[RECEIVERS_MAX];
    receiver_cores(options, cores);
    if (options->ring.hugepages != HUGEPAGES_OFF) {
        want(&demand, node_of_core(exam, cores[0]), demand.ring);
        want(&demand, NODE_ANY, demand.rdb % (int64_t)options->shard_count);
        for (size_t s = 0; s < options->shard_count; s++)
            want(&demand, node_of_core(exam, options->shard_cores[s]),
                 demand.rdb / (int64_t)options->shard_count);
    }
    for (size_t p = 0; has_pci_port(options) && p < options->port_count; p++) {
        const struct port_options *port = &options->ports[p];
        int64_t pages = pages_for(port_hugepage_memory(port, port_queue_count(options, p)));
        want(&demand, port->driver == DRIVER_PCI ? node_of_port(exam, port) : NODE_ANY, pages);
        demand.ports += pages;
    }
    if (exam->status)
        demand.held = demand.ports + runs_on_huge(exam, "rdb") * running_pages(exam, "rdb") +
                      runs_on_huge(exam, "ring") * (running_pages(exam, "ring") + 1);
    return demand;
}

static int64_t pool_figure(struct examination *exam, int node, const char *name)
{
    const char *pool = node == NODE_ANY
                           ? "/sys/kernel/mm/" POOL
                           : phrase(exam, "/sys/devices/system/node/node%d/" POOL, node);
    return host_number(exam, phrase(exam, "%s/%s_hugepages", pool, name), "");
}

/* Gives the command that reserves enough everywhere, and the first node that is short or NODE_ANY.
 */
static const char *plan_pages(struct examination *exam, const struct demand *demand,
                              int64_t shortage, int *short_node)
{
    int64_t totals[NODES_MAX];
    *short_node = NODE_ANY;
    for (int node = NODES_MAX - 1; node >= 0; node--) {
        if ((totals[node] = pool_figure(exam, node, "nr")) < 0)
            continue;
        int64_t usable = MIN(totals[node], pool_figure(exam, node, "free") + demand->held);
        int64_t lack = MAX(demand->on_node[node] - usable, 0);
        *short_node = lack ? node : *short_node;
        totals[node] += lack;
        shortage -= lack;
    }
    const char *command = "tickd-host hugepages";
    for (int node = 0; node < NODES_MAX; node++) {
        if (totals[node] < 0)
            continue;
        command = phrase(exam, "%s %d=%" PRId64, command, node, totals[node] + MAX(shortage, 0));
        shortage = 0;
    }
    return command;
}

/* Gives whether there are enough. */
static bool check_hugepages(struct examination *exam, const struct demand *demand)
{
    enum hugepages choice = exam->config->capture.ring.hugepages;
    if (!demand->huge) {
        judge(exam, "hugepages", VERDICT_OK, NULL, "the config uses none");
        return false;
    }
    int64_t available =
        MAX(pool_figure(exam, NODE_ANY, "free") - pool_figure(exam, NODE_ANY, "resv"), 0) +
        demand->held;
    int node;
    const char *fix = plan_pages(exam, demand, demand->huge - available, &node);
    bool enough = available >= demand->huge, required = choice == HUGEPAGES_ON || demand->ports;
    judge(exam, "hugepages",
          enough     ? VERDICT_OK
          : required ? VERDICT_FAIL
                     : VERDICT_WARN,
          fix, "%" PRId64 " pages of 2 MB are needed and %" PRId64 " are available%s", demand->huge,
          available, enough || required ? "" : ", so the plant falls back on ordinary pages");
    if (enough && node != NODE_ANY)
        judge(exam, "numa", VERDICT_WARN, fix,
              "node %d has too few hugepages for the %" PRId64 " that its cores and ports use",
              node, demand->on_node[node]);
    if (enough && exam->status && choice != HUGEPAGES_OFF &&
        !(runs_on_huge(exam, "ring") && runs_on_huge(exam, "rdb")))
        judge(exam, "hugepages", VERDICT_WARN, "restart it",
              "the running plant is on ordinary pages");
    return enough;
}

/* Those of 2 MB pages. */
static GPtrArray *hugetlbfs_mounts(struct examination *exam)
{
    GPtrArray *mounts = g_ptr_array_new_with_free_func(g_free);
    g_auto(GStrv) lines = g_strsplit(host_text(exam, "/proc/mounts"), "\n", -1);
    for (char **line = lines; *line; line++) {
        g_auto(GStrv) fields = g_strsplit(*line, " ", 5);
        if (g_strv_length(fields) >= 4 && strcmp(fields[2], "hugetlbfs") == 0 &&
            strstr(fields[3], "pagesize=2M"))
            g_ptr_array_add(mounts, g_strcompress(fields[1]));
    }
    return mounts;
}

static void check_mount(struct examination *exam, const GPtrArray *mounts)
{
    const struct ring_options *ring = &exam->config->capture.ring;
    if (ring->hugepages == HUGEPAGES_OFF || runs_on_huge(exam, "ring") ||
        (unit_instance(exam) && !ring->hugetlbfs)) /* The unit brings its own. */
        return;
    for (size_t m = 0; m < mounts->len; m++)
        if ((!ring->hugetlbfs || strcmp(ring->hugetlbfs, mounts->pdata[m]) == 0) &&
            access(host_path(exam, mounts->pdata[m]), W_OK) == 0)
            return;
    const char *place = ring->hugetlbfs ?: "/dev/hugepages";
    judge(exam, "hugepages", ring->hugepages == HUGEPAGES_ON ? VERDICT_FAIL : VERDICT_WARN,
          phrase(exam, "mount -t hugetlbfs -o pagesize=2M,uid=%d none %s", getuid(), place),
          "the ring needs a hugetlbfs that this user can write to%s",
          ring->hugetlbfs ? phrase(exam, ", at %s", place) : "");
}

static void check_ordinary_memory(struct examination *exam, const struct demand *demand)
{
    int64_t needed = (demand->ring + demand->rdb) * 2;
    int64_t available = host_number(exam, "/proc/meminfo", "MemAvailable:") / 1024;
    if (exam->status)
        available += (running_pages(exam, "ring") + running_pages(exam, "rdb")) * 2;
    judge(exam, "memory", available >= needed ? VERDICT_OK : VERDICT_FAIL,
          "lower memory.rdb or memory.ring",
          "the RDB and the ring need %" PRId64 " MB, and %" PRId64 " MB are available", needed,
          available);
    struct statvfs shm;
    g_autofree char *link = g_build_filename(exam->config->db, "run", "ring", NULL);
    if (access(link, F_OK) != 0 && statvfs(host_path(exam, "/dev/shm"), &shm) == 0 &&
        shm.f_bavail * shm.f_frsize <= exam->config->capture.ring.size)
        judge(exam, "memory", VERDICT_FAIL, "enlarge /dev/shm, or lower memory.ring",
              "/dev/shm has %zu MB free, too little for the ring",
              shm.f_bavail * shm.f_frsize / MIB);
}

static bool is_mapped(struct examination *exam, const char *path)
{
    for (const char *const *maps = host_glob(exam, "/proc/[0-9]*/maps"); *maps; maps++) {
        g_autofree char *text = NULL;
        if (g_file_get_contents(host_path(exam, *maps), &text, NULL, NULL) && strstr(text, path))
            return true;
    }
    return false;
}

/* Gives the pages of the plant's own ring, which its next start takes over. */
static int64_t check_leftovers(struct examination *exam, const char *pattern)
{
    g_autofree char *link = g_build_filename(exam->config->db, "run", "ring", NULL);
    g_autofree char *own = g_file_read_link(link, NULL);
    int64_t own_pages = 0;
    for (const char *const *path = host_glob(exam, pattern); *path; path++) {
        struct stat file;
        if (lstat(host_path(exam, *path), &file) != 0 || !S_ISREG(file.st_mode))
            continue;
        bool is_own = !g_strcmp0(own, *path);
        if (is_own && !exam->status) {
            own_pages = pages_for(file.st_size);
            judge(exam, "leftovers", VERDICT_WARN,
                  "start the plant, which recovers it; do not remove it",
                  "the plant was killed, and %s may hold rows that are not on disk yet", *path);
        } else if (!is_own && (!geteuid() || file.st_uid == geteuid()) && !is_mapped(exam, *path)) {
            judge(
                exam, "leftovers", VERDICT_WARN,
                g_str_has_suffix(*path, ".ring")
                    ? "start the plant whose run/ring leads to it; if that is gone, remove the file"
                    : "remove it if its program is gone; tickd removes only its own",
                "%s holds %zu MB, and no process is using it", *path, (size_t)file.st_size / MIB);
        }
    }
    return own_pages;
}

void examine_memory(struct examination *exam)
{
    struct demand demand = work_out_demand(exam);
    g_autoptr(GPtrArray) mounts = hugetlbfs_mounts(exam);
    for (size_t m = 0; m < mounts->len; m++)
        demand.held += check_leftovers(exam, phrase(exam, "%s/*", (char *)mounts->pdata[m]));
    check_leftovers(exam, "/dev/shm/tickd-*.ring");
    enum hugepages choice = exam->config->capture.ring.hugepages;
    bool enough = check_hugepages(exam, &demand);
    if (enough || choice == HUGEPAGES_ON)
        check_mount(exam, mounts);
    if (choice == HUGEPAGES_OFF || (!enough && choice == HUGEPAGES_AUTO))
        check_ordinary_memory(exam, &demand);
}
