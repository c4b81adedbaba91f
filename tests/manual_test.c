/* The manual against the programs: its commands, flags and links exist, and its runbook works. */
#include <signal.h>

#include "tests/support/plant.h"

#define MARKET "--bbo 100 --trades 500 --seconds 8 --speedup 0"
#define FEED                                                                         \
    SMALL_MEMORY "clock: feed\naudit: audit.log\n"                                   \
                 "ports: [{name: wire, driver: memif, device: feed.sock}]\nfeeds:\n" \
                 "- {name: desk, protocol: native, raw: true, lines: [\n"            \
                 "   {port: wire, group: '239.255.0.1:30001'},\n"                    \
                 "   {port: wire, group: '239.255.0.2:30001'}]}\n"

static char **pages(void)
{
    return g_strsplit(g_strchomp(run_ok("find %s/README.md %s/CHANGELOG.md %s/docs -name '*.md'",
                                        SOURCE_DIR, SOURCE_DIR, SOURCE_DIR)),
                      "\n", 0);
}

/* The first group of each match. */
static GPtrArray *find_all(const char *pattern, const char *text)
{
    g_autoptr(GRegex) regex = g_regex_new(pattern, G_REGEX_MULTILINE, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    GPtrArray *found = g_ptr_array_new_with_free_func(g_free);
    for (g_regex_match(regex, text, 0, &match); g_match_info_matches(match);
         g_match_info_next(match, NULL))
        g_ptr_array_add(found, g_match_info_fetch(match, 1));
    return found;
}

static const char *help_of(GHashTable *helps, const char *program)
{
    if (!g_hash_table_contains(helps, program))
        g_hash_table_insert(helps, text_of("%s", program), run_ok("%s --help", program));
    return g_hash_table_lookup(helps, program);
}

static void every_command_and_flag_in_the_manual_exists(void **state)
{
    g_auto(GStrv) all = pages();
    g_autoptr(GHashTable) helps = g_hash_table_new(g_str_hash, g_str_equal);
    size_t checked = 0;
    for (char **page = all; *page; page++) {
        g_autoptr(GPtrArray) commands =
            find_all("(?:^|`|sudo )((?:tickctl [a-z]+|tickd(?= -))[^`'#|&\n]*)", read_file(*page));
        for (size_t c = 0; c < commands->len; c++) {
            g_autoptr(GPtrArray) program = find_all("^(tickctl \\w+|tickd)", commands->pdata[c]);
            g_autoptr(GPtrArray) flags = find_all(" (--[a-z-]+)", commands->pdata[c]);
            const char *help = help_of(helps, program->pdata[0]);
            for (size_t f = 0; f < flags->len; f++, checked++)
                if (!g_regex_match_simple(text_of(" %s(?![a-z-])", (char *)flags->pdata[f]), help,
                                          0, 0))
                    fail_msg("%s: no such flag in '%s'", *page, (char *)commands->pdata[c]);
        }
    }
    assert_true(checked > 100);

    g_autoptr(GPtrArray) names = find_all("^  ([a-z]+) ", run_ok("tickctl --help"));
    const char *manual = run_ok("cat %s/docs/*.md", SOURCE_DIR);
    for (size_t n = 0; n < names->len; n++)
        if (!strstr(manual, text_of("tickctl %s", (char *)names->pdata[n])))
            fail_msg("the manual does not mention tickctl %s", (char *)names->pdata[n]);
}

static void a_newcomers_habits_work_or_are_answered(void **state)
{
    assert_string_equal(run_ok("tickctl help load"), run_ok("tickctl load --help"));
    assert_contains(run_ok("tickd --help"), "-p, --port=N");
    write_file("roll.q", ".u.endofday[]\n");
    assert_contains(run("tickctl query --check roll.q 2>&1").out, "tickctl eod");
}

static bool has_heading(const char *path, const char *anchor)
{
    g_autoptr(GPtrArray) headings = find_all("^#+ (.*)", read_file(path));
    for (size_t h = 0; h < headings->len; h++) {
        g_autoptr(GString) made = g_string_new(NULL);
        for (const char *c = headings->pdata[h]; *c; c++)
            if (g_ascii_isalnum(*c) || strchr(" -_", *c))
                g_string_append_c(made, *c == ' ' ? '-' : g_ascii_tolower(*c));
        if (strcmp(made->str, anchor) == 0)
            return true;
    }
    return false;
}

static void every_link_leads_somewhere(void **state)
{
    g_auto(GStrv) all = pages();
    size_t checked = 0, broken = 0;
    for (char **page = all; *page; page++) {
        g_autoptr(GPtrArray) links = find_all("\\]\\(([\\w./#-]+)\\)", read_file(*page));
        g_autofree char *folder = g_path_get_dirname(*page);
        for (size_t l = 0; l < links->len; l++, checked++) {
            g_auto(GStrv) parts = g_strsplit(links->pdata[l], "#", 2);
            const char *path = *parts[0] ? text_of("%s/%s", folder, parts[0]) : *page;
            if (g_file_test(path, G_FILE_TEST_EXISTS) && (!parts[1] || has_heading(path, parts[1])))
                continue;
            print_error("%s: nothing is at %s\n", *page, (char *)links->pdata[l]);
            broken++;
        }
    }
    assert_true(checked > 100);
    assert_int_equal(broken, 0);
}

static void every_task_of_the_operators_day_can_report_as_json(void **state)
{
    g_autoptr(GPtrArray) commands =
        find_all("^(tickctl [a-z]+)", read_file(SOURCE_DIR "/docs/operations.md"));
    assert_true(commands->len > 13);
    for (size_t c = 0; c < commands->len; c++)
        assert_contains(run_ok("%s --help", (char *)commands->pdata[c]), "--json");
    run_ok("tickctl gen --pcap day.pcap --seconds 1 --bbo 5 && tickctl load --db db day.pcap");
    assert_contains(run_ok("tickctl backup --db db copy --json"), "\"copy\"");
}

/* Runs the commands under that number's heading, and gives what they print. */
static char *do_task(int number)
{
    g_autoptr(GPtrArray) blocks = find_all(text_of("(?s)^## %d\\. .*?^```sh\n(.*?)^```", number),
                                           read_file(SOURCE_DIR "/docs/operations.md"));
    assert_int_equal(blocks->len, 1);
    write_file("task.sh", blocks->pdata[0]);
    return run_ok(
        "DB=db CONFIG=main.yaml YESTERDAY=2026-07-10 TODAY=2026-07-13 ID=1 sh -e task.sh");
}

static void the_operators_day_can_be_done_from_the_manual(void **state)
{
    write_file("main.yaml", FEED "listen: [{port: 0}]\n");
    assert_contains(do_task(1), "0 failed");

    struct test_plant plant = plant_start("-c main.yaml");
    run_ok("tickctl gen --memif feed.sock --lines 2 " MARKET " --date 2026-07-10");
    run_ok("tickctl eod --db db");
    char *out = do_task(2);
    assert_contains(out, "2026-07-10, closed");
    assert_contains(out, "9,600 received = 4,800 stored + 4,800 duplicate");
    assert_contains(out, "0 stored late");

    write_file("main.yaml", FEED "- {name: more, protocol: native, lines: [{port: wire, group: "
                                 "'239.255.0.9:30001'}]}\nlisten: [{port: 0}]\n");
    do_task(3);
    assert_string_equal(status_string("feeds.more.name"), "more");

    run_ok("tickctl gen --memif feed.sock --lines 2 --loss 0.02 --shared-loss 0.01 " MARKET
           " --date 2026-07-13");
    wait_until(status_number("feeds.desk.held") == 0);
    /* Nothing came after a gap at the very end, so what fills that one is not late. */
    const char *overtaken = query_rows("exec sum 1+toSeq-fromSeq from gaps where not null endTime");
    assert_string_not_equal(overtaken, "0");
    assert_contains(do_task(4), "line B: at 4800");
    assert_contains(do_task(5), "p95 lag");
    assert_contains(do_task(6), "239.255.0.2:30001");

    GPid subscriber = process_start("sub.log", "tickctl sub --connect %d trade", plant.port);
    wait_until(strstr(run_ok("tickctl clients --db db"), ".u.sub"));
    do_task(7);
    process_stop(subscriber, 0);
    assert_contains(read_file("audit.log"), "\"kill\"");
    assert_contains(do_task(8), "stored from feed desk, line ");
    run_ok("test -s disputed.pcap");

    plant_kill(plant);
    plant = plant_start("-c main.yaml");
    assert_contains(do_task(9), "(started in ");
    run_ok("tickctl gen --pcap site2.pcap " MARKET " --date 2026-07-13");
    assert_contains(do_task(10), "would fill desk");
    assert_int_equal(status_number("feeds.desk.missing"), 0);
    out = do_task(11);
    assert_contains(out, "2026-07-13, closed");
    assert_contains(out, text_of("4,800 rows; %s stored late", overtaken));
    do_task(12);

    write_file("next.yaml", SMALL_MEMORY);
    GPid next = process_start("next.log", "tickd -c next.yaml --port 0 --db next --clock feed "
                                          "--protocol native --memif next.sock");
    wait_until(strstr(read_file("next.log"), "ready"));
    do_task(13);
    assert_int_equal(process_stop(next, SIGTERM), 0);
    plant_stop(plant);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(every_command_and_flag_in_the_manual_exists),
        scratch_test(a_newcomers_habits_work_or_are_answered),
        scratch_test(every_link_leads_somewhere),
        scratch_test(every_task_of_the_operators_day_can_report_as_json),
        scratch_test(the_operators_day_can_be_done_from_the_manual),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
