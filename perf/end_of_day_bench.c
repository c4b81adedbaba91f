/* perf/end_of_day_bench.c - the merge of a day's parts, beside a synced copy of the files that it
 * writes. 60% of the quotes are in one symbol. Usage: end_of_day_bench [MILLIONS OF ROWS [TURNS]]
 */
#include <glib.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fs.h"
#include "base/threads.h"
#include "dataplane/send/market.h"
#include "store/disk/hdb_change.h"
#include "store/disk/part.h"

#define PART_ROWS 1000000
#define SYMBOLS 8000
#define HOT_PERCENT 60
#define DATE 9000
#define TURNS_MAX 15

static struct error error;
static const struct schema *schema;
static const struct table_def *bbo;
static size_t part_count;

static void must(bool ok)
{
    if (!ok) {
        fprintf(stderr, "%s\n", error.text);
        exit(1);
    }
}

static struct column generated[SCHEMA_COLUMNS_MAX];

static bool generated_column(struct slice *slice, size_t index, struct column *out,
                             struct error *err)
{
    (void)slice, (void)err;
    *out = generated[index];
    return true;
}

static void generate_rows(struct market *market, struct domain *domain)
{
    const struct market_layout *layout = &market_layouts[MARKET_BBO];
    struct market_row row;
    for (size_t n = 0; n < PART_ROWS && market_next(market, &row); n++) {
        symbol_id symbol = symbol_of(n * 37 % 100 < HOT_PERCENT ? "SPY" : row.bbo.sym);
        if (domain_code(domain, symbol) == SYMBOL_NONE)
            domain_append(domain, symbol);
        store_u32(row.bbo.sym, domain_code(domain, symbol));
        for (size_t i = 0; i < bbo->column_count; i++) {
            size_t width = type_width(bbo->columns[i].type);
            size_t offset = i < layout->column_count ? layout->columns[i].offset : 0;
            memcpy((char *)generated[i].data + n * width, row.bytes + offset, width);
        }
    }
}

static void write_parts(void)
{
    struct market *market = market_new(
        &(struct market_options){.bbo = 100000, .symbols = SYMBOLS, .seed = 7, .date = DATE},
        &error);
    struct domain *domain = domain_new(SYMBOLS + 1);
    must(market && domain);
    for (size_t i = 0; i < bbo->column_count; i++)
        generated[i] = (struct column){i == COLUMN_SYM ? FORM_CODES32 : FORM_PLAIN,
                                       g_new(int64_t, PART_ROWS), .domain = domain};
    struct slice slice = {&(struct slice_ops){.column = generated_column}, .rows = PART_ROWS};
    struct partition rows = {PART_ROWS, 1, (struct slice *[]){&slice}, .in_order = true};
    for (size_t i = 0; i < part_count; i++) {
        g_autofree char *path = g_strdup_printf("%zu.part", i);
        generate_rows(market, domain);
        must(part_write(path, bbo, &rows, (struct part_label){.date = DATE}, &error));
    }
}

static bool verify_part(void *parts, size_t task, size_t lane)
{
    (void)lane;
    return part_verify(((struct part **)parts)[task], &error);
}

/* As the writer does it, checking each part's checksums first. */
static void merge(void)
{
    g_autofree struct part **parts = g_new(struct part *, part_count);
    g_autofree struct partition **rows = g_new(struct partition *, part_count);
    for (size_t i = 0; i < part_count; i++) {
        g_autofree char *path = g_strdup_printf("%zu.part", i);
        must((parts[i] = part_open(path, &error)));
        rows[i] = part_rows(parts[i]);
    }
    must(threads_run(part_count, verify_part, parts));
    g_autofree struct merge_input *inputs = g_new0(struct merge_input, schema->table_count);
    inputs[bbo - schema->tables] = (struct merge_input){rows, .partition_count = part_count};
    struct merge_report report;
    must(hdb_merge(&(struct hdb_settings){"hdb", .threads = threads_count()},
                   &(struct merge_request){DATE, 1, schema, inputs, false}, 1, &report, &error));
    assert(report.rows == part_count * PART_ROWS);
}

static void copy(void)
{
    execlp("sh", "sh", "-c", "cp -r --reflink=never hdb copy && find copy -exec sync {} +", NULL);
    exit(1);
}

/* In a process of its own, so that its peak memory is its own. Gives seconds. */
static double measure(void (*work)(void), long *peak_kb)
{
    int64_t start = clock_steady_ns();
    fflush(stdout);
    if (fork() == 0) {
        work();
        _exit(0);
    }
    int status;
    struct rusage usage;
    must((wait3(&status, 0, &usage) > 0 && status == 0) || error_set(&error, "a step failed"));
    *peak_kb = MAX(*peak_kb, usage.ru_maxrss);
    return (clock_steady_ns() - start) / 1e9;
}

static int by_value(const void *a, const void *b)
{
    return (*(double *)a > *(double *)b) - (*(double *)a < *(double *)b);
}

static double median(double *values, size_t count)
{
    qsort(values, count, sizeof *values, by_value);
    return values[count / 2];
}

int main(int argc, char **argv)
{
    part_count = argc > 1 ? MAX(strtol(argv[1], NULL, 10), 1) : 40;
    size_t turns = argc > 2 ? CLAMP(strtol(argv[2], NULL, 10), 1, TURNS_MAX) : 3;
    schema = schema_builtin();
    bbo = &schema->tables[schema_find_table(schema, "bbo")];
    g_autofree char *directory = g_dir_make_tmp("tickd-bench-XXXXXX", NULL);
    must((directory && chdir(directory) == 0) || error_system(&error, "no scratch directory"));
    long peak_kb = 0, other_kb = 0;
    double merging[TURNS_MAX], copying[TURNS_MAX];
    measure(write_parts, &other_kb);
    for (size_t turn = 0; turn < turns; turn++) {
        merging[turn] = measure(merge, &peak_kb);
        copying[turn] = measure(copy, &other_kb);
        printf("turn %zu: merge %.2f s, copy %.2f s\n", turn + 1, merging[turn], copying[turn]);
        must(fs_remove("hdb", &error) && fs_remove("hdb.tickd", &error) &&
             fs_remove("copy", &error) && fs_sync_directory(".", &error));
    }
    must(fs_remove(directory, &error));
    double merge_s = median(merging, turns), copy_s = median(copying, turns);
    printf("%zuM quotes: merge %.2f s (%.1fM rows/s), synced copy %.2f s: %.0f%% of its speed, in "
           "%ld MB at most\n",
           part_count, merge_s, part_count / merge_s, copy_s, 100 * copy_s / merge_s,
           peak_kb / 1024);
    return 0;
}
