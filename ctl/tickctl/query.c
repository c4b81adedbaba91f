#include "ctl/tickctl/query.h"

#include <glib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fs.h"
#include "base/log.h"
#include "ctl/tickctl/command.h"
#include "store/disk/hdb.h"
#include "tp/plant.h"
#include "tp/reader.h"

enum {
    KEY_DB = 256,
    KEY_CONNECT,
    KEY_FORMAT,
    KEY_TIMING,
    KEY_CHECK,
    KEY_FUNCTIONS,
    KEY_TIME,
    KEY_MEMORY
};

static const struct argp_option option_list[] = {
    {"db", KEY_DB, "DIR", 0, "A tickd directory, running or not, or a kdb+ database", 0},
    {"connect", KEY_CONNECT, "HOST:PORT", 0, "A tickd or kdb+ port", 0},
    {"format", KEY_FORMAT, "FORMAT", 0, "table (the default), csv, json, parquet or none", 0},
    {"timing", KEY_TIMING, 0, 0, "Print rows and time on standard error", 0},
    {"check", KEY_CHECK, 0, 0, "List what would not run in these q scripts", 0},
    {0, 0, 0, 0, "With --db:", 1},
    {"functions", KEY_FUNCTIONS, "FILE", 0, "Load a q script first; may be repeated", 1},
    {"time-limit", KEY_TIME, "SECONDS", 0, "Of each statement (default 300; 0: none)", 1},
    {"memory-limit", KEY_MEMORY, "MB", 0, "Of each statement (default: half of RAM)", 1},
    {0},
};

struct options {
    const char *db;
    bool check, has_db_option;
    GPtrArray *operands, *functions, *disguised;
    struct session_options session;
    struct query_runner runner;
};

static enum query_format parse_format(struct argp_state *state, const char *text)
{
    static const char *const names[] = {"table", "csv", "json", "parquet", "none"};
    for (size_t format = 0; format < COUNT_OF(names); format++)
        if (g_ascii_strcasecmp(text, names[format]) == 0)
            return format;
    argp_error(state, "--format takes table, csv, json, parquet or none, not '%s'", text);
    return FORMAT_NONE;
}

static void check_usage(struct argp_state *state, const struct options *options)
{
    if (options->check && !options->operands->len)
        argp_error(state, "--check needs the scripts to read");
    if (options->check)
        return;
    if (!options->db == !options->runner.address)
        argp_error(state, "give either --db DIR or --connect HOST:PORT");
    if (options->has_db_option && !options->db)
        argp_error(state, "with --connect, the server's config sets the functions and limits");
    if (options->operands->len > 1)
        argp_error(state, "put the whole query in single quotes, as one argument");
    if (options->runner.format == FORMAT_PARQUET && isatty(STDOUT_FILENO))
        argp_error(state, "Parquet is not for a terminal; add > FILE.parquet");
}

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    struct options *options = state->input;
    if (g_ptr_array_find(options->disguised, text, NULL))
        text--;
    options->has_db_option |= key >= KEY_FUNCTIONS && key <= KEY_MEMORY;
    switch (key) {
    case KEY_DB:
        options->db = text;
        return 0;
    case KEY_CONNECT:
        options->runner.address = text;
        return 0;
    case KEY_FORMAT:
        options->runner.format = parse_format(state, text);
        return 0;
    case KEY_TIMING:
        options->runner.timing = true;
        return 0;
    case KEY_CHECK:
        options->check = true;
        return 0;
    case KEY_FUNCTIONS:
        g_ptr_array_add(options->functions, text);
        return 0;
    case KEY_TIME: {
        double seconds = option_number(state, "--time-limit", text);
        options->session.time_limit_ns = MIN(seconds, 1e9) * NS_PER_SECOND;
        return 0;
    }
    case KEY_MEMORY:
        options->session.memory_limit = option_count(state, "--memory-limit", text, 1, GIB) * MIB;
        return 0;
    case ARGP_KEY_ARG:
        g_ptr_array_add(options->operands, text);
        return 0;
    case ARGP_KEY_END:
        check_usage(state, options);
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp parser = {
    option_list, parse_option, "[QUERY]\n--check FILE...",
    .doc = "Runs qSQL. Without QUERY it reads a statement a line from standard input, or prompts "
           "on a terminal.\v"
           "Example:\n  tickctl query --db db 'select size wavg price by sym from trade'"};

static void report_finding(void *path, int line, const char *message)
{
    size_t mark = pool_mark();
    g_autofree char *text = g_strdup_printf("%s:%d: %s", (const char *)path, line, message);
    struct output *out = output_in_memory();
    print_harmless(out, text, strlen(text));
    printf("%.*s\n", (int)output_held(out), out->start);
    pool_drain(mark);
}

static int check_scripts(const GPtrArray *paths)
{
    int status = EXIT_DONE;
    for (guint i = 0; i < paths->len; i++) {
        struct error err;
        g_autofree char *text = fs_read_text(paths->pdata[i], QUERY_TEXT_MAX, &err);
        if (!text)
            status = command_fail(&err);
        else if (query_check(text, strlen(text), report_finding, paths->pdata[i]))
            status = EXIT_FAILED;
    }
    return status;
}

/* A statement that fails does not stop those after it. */
static bool run_lines(struct query_runner *runner)
{
    bool ok = true;
    char *line = NULL;
    size_t capacity = 0, number = 0;
    for (ssize_t size; !ferror(stdout) && (size = getline(&line, &capacity, stdin)) >= 0;) {
        bool has_mark = ++number == 1 && g_str_has_prefix(line, "\xef\xbb\xbf");
        if (memchr(line, 0, size)) {
            log_error("line %zu holds a NUL byte; save the statements as UTF-8 text", number);
            ok = false;
            break;
        }
        const char *text = g_strstrip(line + (has_mark ? 3 : 0));
        if (strcmp(text, "\\\\") == 0)
            break;
        if (*text)
            ok &= query_run(runner, text, number);
    }
    free(line);
    return ok;
}

static bool open_source(struct options *options, struct error *err)
{
    if (!options->db)
        return (options->runner.remote = kdb_connect(options->runner.address, err));
    if (options->functions->len &&
        !library_load(options->session.library, (const char *const *)options->functions->pdata,
                      options->functions->len, err))
        return false;
    options->session.database =
        plant_exists(options->db) ? reader_open(options->db, err) : hdb_open(options->db, err);
    return options->session.database;
}

static int run_statements(struct options *options)
{
    struct query_runner *runner = &options->runner;
    struct error err;
    if (!open_source(options, &err))
        return command_fail(&err);
    runner->session = session_new(&options->session);
    bool ok = true;
    if (options->operands->len)
        ok = query_run(runner, options->operands->pdata[0], 0);
    else if (isatty(STDIN_FILENO) && runner->format != FORMAT_PARQUET)
        query_prompt(runner);
    else
        ok = run_lines(runner);
    session_free(runner->session);
    kdb_close(runner->remote);
    if (options->session.database)
        options->session.database->close(options->session.database);
    return ok ? EXIT_DONE : EXIT_FAILED;
}

int command_query(int argc, char **argv)
{
    g_autoptr(GPtrArray) operands = g_ptr_array_new(), functions = g_ptr_array_new(),
                         disguised = g_ptr_array_new();
    /* A query such as -5#trade is no option, so argp is not shown its sign. */
    for (int i = 1; i < argc; i++)
        if (argv[i][0] == '-' && (g_ascii_isdigit(argv[i][1]) || argv[i][1] == '['))
            g_ptr_array_add(disguised, ++argv[i]);
    struct options options = {
        .operands = operands,
        .functions = functions,
        .disguised = disguised,
        .session = {.view = VIEW_HISTORY, .time_limit_ns = 5 * NS_PER_MINUTE},
    };
    argp_parse(&parser, argc, argv, 0, NULL, &options);
    if (options.check)
        return check_scripts(operands);
    options.session.user = g_get_user_name();
    options.session.library = library_new();
    int status = run_statements(&options);
    library_free(options.session.library);
    return status;
}
