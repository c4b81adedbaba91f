#include "tests/soak/footprint.h"

#include <ftw.h>
#include <stdio.h>

#define SAMPLE_EVERY_NS (250 * NS_PER_MS)
#define GROWTH_MAX_KB (256 * KIB) /* Room for a merge's or a query's buffers. */

static const char *const roles[WATCHED_ROLES] = {ROLE_NAMES};
static uint64_t disk_used;

static int add_file(const char *path, const struct stat *file, int kind, struct FTW *place)
{
    disk_used += kind == FTW_F ? file->st_blocks * 512 : 0;
    return 0;
}

static int64_t own_memory_kb(int64_t pid)
{
    g_autofree char *path = g_strdup_printf("/proc/%" PRId64 "/status", pid), *text = NULL;
    const char *line =
        g_file_get_contents(path, &text, NULL, NULL) ? strstr(text, "RssAnon:") : NULL;
    return line ? strtol(line + strlen("RssAnon:"), NULL, 10) : 0;
}

static void sample(struct footprint *footprint, enum plant_name plant)
{
    uint64_t roll = plan_messages(footprint->exchange->plan, 1);
    size_t phase = MIN(footprint->exchange->sent * (PHASES - 1) / roll, PHASES - 1);
    json_auto_t *status = plants_status(plant);
    for (size_t r = 0; r < WATCHED_ROLES; r++) {
        g_autofree char *path = g_strdup_printf("processes.%s.pid", roles[r]);
        int64_t used = own_memory_kb(figure_in(status, path));
        for (size_t p = phase; p < PHASES; p++)
            footprint->peak_kb[plant][r][p] = MAX(footprint->peak_kb[plant][r][p], used);
    }
}

static void *watch(void *context)
{
    struct footprint *footprint = context;
    for (; !footprint->is_stopping; clock_sleep_ns(SAMPLE_EVERY_NS)) {
        for (size_t p = 0; p < PLANT_COUNT; p++)
            sample(footprint, p);
        disk_used = 0;
        nftw(".", add_file, 8, FTW_PHYS);
        footprint->disk_peak = MAX(footprint->disk_peak, disk_used);
    }
    return NULL;
}

void footprint_start(struct footprint *footprint, const struct soak_exchange *exchange)
{
    *footprint = (struct footprint){.exchange = exchange};
    footprint->thread = g_thread_new("footprint", watch, footprint);
}

void footprint_finish(struct footprint *footprint)
{
    footprint->is_stopping = true;
    g_thread_join(footprint->thread);
    say("the disk held %.2f GB at most. Memory's peak in MB, by each third of the day and the end:",
        footprint->disk_peak / 1e9);
    for (size_t p = 0; p < PLANT_COUNT; p++)
        for (size_t r = 0; r < WATCHED_ROLES; r++) {
            const int64_t *peaks = footprint->peak_kb[p][r];
            say("  %-8s%-11s%6" PRId64 "%6" PRId64 "%6" PRId64 "%6" PRId64, plant_names[p],
                roles[r], peaks[0] / 1024, peaks[1] / 1024, peaks[2] / 1024, peaks[3] / 1024);
            if (peaks[PHASES - 1] > peaks[0] + (int64_t)GROWTH_MAX_KB)
                finding("the memory of the %s's %s has grown", plant_names[p], roles[r]);
        }
}
