/* ./dev bench shapes [NAME]... - `native` rows of shapes that capture was not tuned to, from memory
 * to queryable rows on one core. docs/performance.md describes the method. */
#include <math.h>

#include "base/fs.h"
#include "dataplane/send/native_sender.h"
#include "perf/capture_rig.h"

#define CORE 1
#define TAPE_BYTES (40 * MIB)
#define PLAYED_BYTES (160 * MIB)
#define DATE 9690
#define RUNS_MAX 15

/* A table of time, sym, price and size, and then `texts` strings or symbols. */
static const struct shape {
    const char *name, *title;
    size_t symbols, symbol_size;
    size_t texts, text_size;
    bool texts_are_symbols;
} shapes[] =
    {
        {"usual", "5,000 symbols", 5000, 5, 0, 0, false},
        {"one", "One symbol", 1, 5, 0, 0, false},
        {"many", "200,000 symbols", 200000, 6, 0, 0, false},
        {"options", "200,000 symbols of 21 letters", 200000, 21, 0, 0, false},
        {"note", "A string of 30 letters", 5000, 5, 1, 30, false},
        {"strings", "20 strings of 20 letters", 5000, 5, 20, 20, false},
        {"symbols", "20 symbols of 12 letters", 5000, 5, 20, 12, true},
},
  *shape;

static struct tape tape;

static struct schema *make_schema(void)
{
    g_autoptr(GString) text =
        g_string_new("t:([]time:`timespan$();sym:`symbol$();price:`float$();size:`long$()");
    for (size_t t = 0; t < shape->texts; t++)
        g_string_append_printf(text, ";c%zu:%s", t, shape->texts_are_symbols ? "`symbol$()" : "()");
    struct schema *schema;
    must(schema = schema_parse(g_string_append(text, ")")->str, "shape", err));
    return schema;
}

static void spell(char *text, size_t size, size_t number)
{
    for (; size--; number /= 26)
        text[size] = 'A' + number % 26;
}

/* Gives its size. */
static size_t make_row(uint8_t *row, size_t number, GRand *random)
{
    char text[32];
    size_t end = 32 + 8 * shape->texts;
    store_i64(row, 10 * NS_PER_HOUR + number);
    spell(text, shape->symbol_size, g_rand_int_range(random, 0, shape->symbols));
    store_u64(row + 8, cell_of_symbol(text, shape->symbol_size, row, &end));
    store_f64(row + 16, 100.25);
    store_i64(row + 24, number);
    for (size_t t = 0; t < shape->texts; t++) {
        spell(text, shape->text_size, g_rand_int_range(random, 0, 100));
        uint64_t cell = cell_of_symbol(text, shape->text_size, row, &end);
        store_u64(row + 32 + 8 * t, shape->texts_are_symbols ? cell : cell | TYPE_CHAR);
    }
    return end;
}

static struct tape make_tape(void)
{
    g_autofree char *directory = g_dir_make_tmp("tickd-bench-XXXXXX", NULL);
    g_autofree char *path = g_build_filename(directory, "rows.pcap", NULL);
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    struct schema *schema = make_schema();
    struct sender *sender;
    must(sender = sender_open(SEND_TO_PCAP, path, err));
    struct native_sender *native = native_sender_new(sender, schema, NATIVE_GROUP_DEFAULT, 0);
    uint8_t row[KIB];
    for (size_t bytes = 0, number = 0; bytes < TAPE_BYTES; number++) {
        bytes += make_row(row, number, random);
        must(native_sender_add(native, 0, DATE, row, 0, err));
    }
    must(native_sender_flush(native, err) && sender_close(sender, err));
    struct tape made = tape_read(path);
    native_sender_free(native);
    schema_free(schema);
    must(fs_remove(directory, err));
    return made;
}

static double ns_a_row(void)
{
    const size_t laps = PLAYED_BYTES / TAPE_BYTES;
    pin_to_core(CORE);
    struct rig *rig = rig_new_for(make_schema(), tape.protocol, DRIVER_VDEV, "net_null0", CORE,
                                  256 * MIB, 512 * MIB);
    return rig_play(rig, &tape, laps * tape.items->len) * 1e9 / (laps * tape.messages);
}

int main(int argc, char **argv)
{
    const char *given_runs = g_getenv("RUNS");
    size_t runs = CLAMP(given_runs ? strtol(given_runs, NULL, 10) : 5, 1, RUNS_MAX);
    for (shape = shapes; shape < shapes + COUNT_OF(shapes); shape++) {
        if (argc > 1 && !g_strv_contains((const char *const *)argv + 1, shape->name))
            continue;
        tape = make_tape();
        double times[RUNS_MAX];
        for (size_t r = 0; r < runs; r++)
            if (isnan(times[r] = in_child(ns_a_row)))
                return printf("%s could not be measured\n", shape->title), 1;
        double ns = median(times, runs), size = (double)TAPE_BYTES / tape.messages;
        printf("  %-32s %4.0f bytes %7.1f ns a row %6.0f MB/s\n", shape->title, size, ns,
               size / ns * 1e3);
    }
    return 0;
}
