/* What a running plant shows of itself: /metrics, /healthz, its page's requests and tickctl top. */
#include <signal.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/clock.h"
#include "ctl/metrics/metrics.h"
#include "tests/support/plant.h"

#define MARKET "tickctl gen --memif feed.sock --speedup 0 "

static char *url;

static struct test_plant start(const char *config)
{
    write_file("tickd.yaml", config);
    struct test_plant plant = plant_start("-c tickd.yaml --protocol native --memif feed.sock");
    url = text_of("http://localhost:%d", (int)status_number("httpListeners.0"));
    return plant;
}

static struct test_plant start_with_rows(void)
{
    struct test_plant plant = start(SMALL_MEMORY "shards: 2\n");
    run_ok(MARKET "--bbo 900 --trades 100 --seconds 3");
    wait_until(status_number("stages.rdb.passed") == 3000);
    return plant;
}

/* The body, then the status. */
static char *fetch(const char *options, const char *path)
{
    return run_ok("curl -s --noproxy '*' -w '%%{http_code}' %s '%s%s'", options, url, path);
}

/* The sum of the series that begin so, or -1 if there is none. */
static double total(const char *text, const char *start)
{
    const char *wanted = text_of("\n" METRIC_PREFIX "%s", start);
    double sum = -1;
    for (const char *at = text; (at = strstr(at, wanted)); at++)
        sum = MAX(sum, 0) + strtod(strchr(at, ' '), NULL);
    return sum;
}

static double scrape(const char *start)
{
    return total(fetch("", "/metrics"), start);
}

static void the_metrics_count_what_was_sent_asked_and_written_down(void **state)
{
    struct test_plant plant = start_with_rows();
    fetch("-d 'count trade'", "/query");
    fetch("-d 'count nothing'", "/query");
    run_ok("tickctl writedown --db db");
    wait_until(scrape("query_failures_total") == 1);
    const char *text = fetch("", "/metrics");
    assert_int_equal(total(text, "feed_rows_total{feed=\"native\"}"), 3000);
    assert_int_equal(total(text, "port_packets_total"), status_number("feeds.native.packets"));
    assert_int_equal(total(text, "table_rows_total{shard=\"0\",table=\"trade\"}") +
                         total(text, "table_rows_total{shard=\"1\",table=\"trade\"}"),
                     300);
    assert_int_equal(total(text, "stage_passed_total{stage=\"writedown\"}"), 3000);
    assert_int_equal(total(text, "writedown_seconds_count"), 1);
    assert_int_equal(total(text, "query_seconds_count"), 2);
    assert_true(total(text, "journal_sync_seconds_count") >= 1);
    assert_true(total(text, "table_lag_seconds_count") >= 4);
    assert_true(total(text, "ring_headroom_bytes") > 15 * MIB);
    assert_contains(text, "\ntickd_build_info{version=\"" TICKD_VERSION "\"} 1\n");
    wait_until(scrape("core_turns_total") > total(text, "core_turns_total"));

    assert_int_equal(total(run_ok("tickctl status --db db --metrics"), "feed_rows_total"), 3000);
    assert_contains(run_ok("tickctl top --db db --counters=feed_rows"),
                    "METRIC\n            3,000              feed_rows_total{feed=\"native\"}\n");
    assert_contains(run_ok("tickctl top --db db"), "3,000 rows in ");
    plant_stop(plant);
    assert_contains(run("tickctl top --db db").err, "no plant is running");
}

static char *ask_telemetry(const char *command)
{
    struct sockaddr_un address = {AF_UNIX, "db/run/dpdk/rte/dpdk_telemetry.v2"};
    char reply[16 * KIB];
    int fd = socket(AF_UNIX, SOCK_SEQPACKET, 0);
    assert_int_equal(connect(fd, &address, sizeof address), 0);
    assert_true(read(fd, reply, sizeof reply) > 0 && write(fd, command, strlen(command)) > 0);
    int size = read(fd, reply, sizeof reply);
    close(fd);
    return text_of("%.*s", MAX(size, 0), reply);
}

static void telemetry_has_the_same_figures_also_after_a_crash(void **state)
{
    struct test_plant plant = start_with_rows();
    kill(status_number("processes.capture.pid"), SIGKILL);
    wait_until(status_number("processes.capture.restarts") == 1 && status_number("healthy") == 1);
    assert_string_equal(ask_telemetry("/tickd/shard"), "{\"/tickd/shard\":[\"0\",\"1\"]}");
    assert_contains(ask_telemetry("/tickd/feed,native"), "\"feed_rows_total\":3000,");
    assert_contains(ask_telemetry("/tickd/feed,native"), "\"line_age_nanoseconds/A\":");
    assert_contains(ask_telemetry("/tickd/plant"), "\"healthy\":1,");
    assert_string_equal(ask_telemetry("/tickd/feed,\"x"), "{\"/tickd/feed\":null}");
    plant_stop(plant);
}

static void capture_starts_even_if_telemetry_cannot(void **state)
{
    run_ok("mkdir -p -m 700 db db/run && touch db/run/dpdk");
    struct test_plant plant = start_with_rows();
    assert_contains(read_file(plant.log), "there is no DPDK telemetry");
    plant_stop(plant);
}

static void a_histogram_and_awkward_labels_are_written_exactly(void **state)
{
    static struct histogram times;
    const int64_t durations[] = {-5, 1023, 1024, 3000, 100 * NS_PER_SECOND};
    for (size_t d = 0; d < COUNT_OF(durations); d++)
        histogram_add(&times, durations[d]);
    json_auto_t *status = json_pack("{s[{ss so}]}", "gateways", "name", "a\"b\\c\nd\033e",
                                    "queries", status_of_histogram(&times));
    g_autofree char *text = metrics_as_text(status);
    const char *series = "tickd_query_seconds_bucket{gateway=\"a\\\"b\\\\c\\nd?e\",le=";
    assert_contains(text, text_of("histogram\n%s\"1.024e-06\"} 2\n%s\"2.048e-06\"} 3\n"
                                  "%s\"4.096e-06\"} 4\n",
                                  series, series, series));
    assert_contains(text, text_of("%s\"68.719476736\"} 4\n%s\"+Inf\"} 5\n", series, series));
    assert_contains(text, "e\"} 100.000005047\n");
}

static void note_figure(void *defined, const struct metric_sample *sample)
{
    g_hash_table_add(defined, (void *)sample->figure);
}

static void expect_defined(GHashTable *defined, json_t *at, const char *path)
{
    static const char *const others = "^\\.(recent|listeners|httpListeners)$|\\.(pid|core|losses)$";
    if (g_hash_table_contains(defined, at) || g_regex_match_simple(others, path, 0, 0))
        return;
    if (json_is_number(at))
        fail_msg("the status's %s needs a line in ctl/metrics/definitions.c", path + 1);
    const char *key;
    json_t *item;
    json_object_foreach(at, key, item) expect_defined(defined, item, text_of("%s.%s", path, key));
    for (size_t i = 0; (item = json_array_get(at, i)); i++)
        expect_defined(defined, item, text_of("%s.[]", path));
}

static void every_number_of_the_status_is_a_metric(void **state)
{
    struct test_plant plant =
        start(SMALL_MEMORY "derived: [{name: large, query: select from trade where size>0}]\n");
    run_ok(MARKET "--bbo 900 --trades 100 --seconds 1");
    wait_until(scrape("derived_rows_total{table=\"large\"}") == 100);
    assert_contains(run_ok("tickctl top --db db"), "derived             100 ");
    json_auto_t *status = json_loads(run_ok("tickctl status --db db --json"), 0, NULL);
    g_autoptr(GHashTable) defined = g_hash_table_new(NULL, NULL);
    metrics_visit(status, note_figure, defined);
    assert_true(g_hash_table_size(defined) > 50);
    expect_defined(defined, status, "");
    plant_stop(plant);
}

static void the_alerts_dashboard_and_manual_name_only_real_metrics(void **state)
{
    g_autoptr(GHashTable) names = g_hash_table_new(g_str_hash, g_str_equal);
    for (const struct metric *metric = metrics; metric < metrics + metric_count; metric++) {
        assert_int_equal(metric->kind == COUNTER, g_str_has_suffix(metric->name, "_total"));
        assert_true(g_hash_table_add(names, text_of(METRIC_PREFIX "%s", metric->name)));
        if (metric->kind == HISTOGRAM) {
            g_hash_table_add(names, text_of(METRIC_PREFIX "%s_bucket", metric->name));
            g_hash_table_add(names, text_of(METRIC_PREFIX "%s_count", metric->name));
        }
    }
    g_auto(GStrv) used =
        g_strsplit(g_strchomp(run_ok("cd '" SOURCE_DIR "' && grep -Eoh '" METRIC_PREFIX "[a-z_]+' "
                                     "nic-config/monitoring/* docs/monitoring.md")),
                   "\n", -1);
    for (char **name = used; *name; name++)
        if (!g_hash_table_contains(names, *name))
            fail_msg("there is no metric %s", *name);
}

static void a_full_rdb_shows_as_ill_health_and_as_lag_that_grows(void **state)
{
    struct test_plant plant = start("memory: {ring: 16M, rdb: 32M, hugepages: off}\nmode: basic\n");
    assert_string_equal(fetch("", "/healthz"), "ok\n200");
    run_ok(MARKET "--bbo 100000 --trades 0 --seconds 5");
    wait_until(status_number("recent.lag.p95Ns") >= 1500000000);
    assert_true(g_regex_match_simple("^unhealthy\nshard 0 .* its pool is full\n503$",
                                     fetch("", "/healthz"), 0, 0));
    const char *text = fetch("", "/metrics");
    assert_int_equal(total(text, "healthy"), 0);
    assert_int_equal(total(text, "stage_passed_total{stage=\"journal\"}"), 500000);
    assert_in_range(total(text, "stage_passed_total{stage=\"rdb\"}"), 1, 499999);
    assert_int_equal(run("tickctl top --db db").status, 1);
    plant_stop(plant);
}

static json_t *moments_after(int64_t beat)
{
    const char *text = fetch("", text_of("/page/figures?since=%jd", (intmax_t)beat));
    json_auto_t *answer = json_loads(text, JSON_DISABLE_EOF_CHECK, NULL);
    return json_incref(json_object_get(json_object_get(answer, "status"), "trends"));
}

static int64_t number_of(const json_t *moments, size_t index, const char *key)
{
    return json_integer_value(json_object_get(json_array_get(moments, index), key));
}

static void a_stuck_poller_is_a_problem_and_the_trends_outlast_restarts(void **state)
{
    struct test_plant plant = start_with_rows();
    pid_t capture = status_number("processes.capture.pid");
    process_freeze(capture);
    wait_until(strstr(fetch("", "/healthz"), "core 'shared' has been stuck"));
    json_auto_t *before = moments_after(0);
    kill(status_number("processes.gateway.pid"), SIGKILL);
    kill(capture, SIGKILL);
    wait_until(status_number("healthy") == 1 && status_number("recent.sent") >= 0);
    assert_int_equal(status_number("recent.sent"), 0); /* What is replayed was not sent again. */
    assert_int_equal(scrape("feed_rows_total"), 3000);

    json_auto_t *after = moments_after(0), *later = moments_after(number_of(before, 0, "beat"));
    assert_true(json_equal(json_array_get(before, 0), json_array_get(after, 0)));
    assert_true(json_equal(json_array_get(before, 1), json_array_get(later, 0)));
    int64_t sent = 0, arrived = 0;
    for (size_t m = 0; m < json_array_size(before); m++) {
        sent += number_of(before, m, "sent");
        arrived += number_of(before, m, "arrived");
    }
    assert_in_range(sent, 1, 3000); /* Rates, over moments of a second or more. */
    assert_in_range(arrived, 1, 3000);
    plant_stop(plant);
}

/* Prometheus would take the totals' fall and rise for a burst of the whole day's messages. */
static void feeds_have_no_metrics_while_capture_recounts_them(void **state)
{
    for (int is_ready = 0; is_ready <= 1; is_ready++) {
        json_auto_t *status = json_pack("{s[{ss sb}] s[{ss si}]}", "processes", "role", "capture",
                                        "ready", is_ready, "feeds", "name", "tape", "rows", 7);
        g_autofree char *text = metrics_as_text(status);
        assert_int_equal((int)total(text, "feed_rows_total"), is_ready ? 7 : -1);
    }
}

static void each_role_sees_only_its_share(void **state)
{
    struct test_plant plant = start(SMALL_MEMORY);
    run_ok("for roles in 'some --read=trade' 'all --read' 'boss --admin'; do "
           "echo secret | tickctl user --db db add $roles; done");
    static const struct {
        const char *path, *statuses[4];
    } cases[] = {{"/", {"401", "200", "200", "200"}},
                 {"/healthz", {"401", "200", "200", "200"}},
                 {"/metrics", {"401", "403", "200", "200"}},
                 {"/page/figures", {"401", "403", "403", "200"}},
                 {"/page/lists", {"401", "403", "403", "200"}}};
    const char *const logins[] = {"", "-u some:secret", "-u all:secret", "-u boss:secret"};
    for (size_t c = 0; c < COUNT_OF(cases); c++)
        for (size_t l = 0; l < COUNT_OF(logins); l++)
            assert_string_equal(fetch(text_of("-o body %s", logins[l]), cases[c].path),
                                cases[c].statuses[l]);
    /* Any one copy would do, and the writer would mend them all. */
    int writer = status_number("processes.writer.pid");
    process_freeze(writer);
    wait_until(!*run("grep -L 'State:.T' /proc/%d/task/*/status", writer).out);
    run_ok("echo damaged | tee db/manifest db/.stored db/parts/catalog");
    assert_string_equal(fetch("-u all:secret", "/healthz"), "unhealthy\n503");
    assert_contains(fetch("-u boss:secret", "/healthz"), "manifest");
    plant_kill(plant);
}

static void the_page_is_whole_and_under_a_strict_policy(void **state)
{
    struct test_plant plant = start(SMALL_MEMORY);
    const char *page = fetch("-i", "/");
    assert_contains(page, "Content-Security-Policy: default-src 'none'; script-src 'self';");
    assert_contains(page, "<title>tickd</title>");
    run_ok("for file in '" SOURCE_DIR "'/ctl/web/*.[jc]s*; do "
           "curl -s --noproxy '*' %s/page/${file##*/} | cmp - \"$file\" || exit 1; done",
           url);
    assert_contains(fetch("", "/page/dygraph.min.js"), "Dygraph");
    assert_contains(fetch("--path-as-is", "/page/../plant.json"), "}\n404");
    assert_contains(fetch("", "/page/figures?since=-1"), "}\n400");
    assert_contains(fetch("-H 'Origin: http://other.example'", "/page/lists"), "}\n403");
    plant_stop(plant);
}

static void a_terminal_is_sent_no_escape_from_a_name(void **state)
{
    write_file("tickd.yaml", SMALL_MEMORY);
    const char *db = "'a\033[2J\302\233b'";
    GPid plant = process_start("log", "tickd -c tickd.yaml --port 0 --http-port 0 --db %s", db);
    wait_until(strstr(read_file("log"), "ready"));
    assert_contains(run_ok("tickctl top --db %s", db), "/a?[2J?b\n");
    assert_contains(run_ok("tickctl status --db %s", db), "/a?[2J?b,");
    assert_int_equal(process_stop(plant, SIGTERM), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(the_metrics_count_what_was_sent_asked_and_written_down),
        scratch_test(telemetry_has_the_same_figures_also_after_a_crash),
        scratch_test(capture_starts_even_if_telemetry_cannot),
        scratch_test(a_histogram_and_awkward_labels_are_written_exactly),
        scratch_test(every_number_of_the_status_is_a_metric),
        scratch_test(the_alerts_dashboard_and_manual_name_only_real_metrics),
        scratch_test(a_full_rdb_shows_as_ill_health_and_as_lag_that_grows),
        scratch_test(a_stuck_poller_is_a_problem_and_the_trends_outlast_restarts),
        scratch_test(feeds_have_no_metrics_while_capture_recounts_them),
        scratch_test(each_role_sees_only_its_share),
        scratch_test(the_page_is_whole_and_under_a_strict_policy),
        scratch_test(a_terminal_is_sent_no_escape_from_a_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
