/* A real tickd's HTTP port, through curl. */
#include "tests/support/plant.h"

static char *url;

static struct test_plant start_with_a_day(const char *config)
{
    run_ok("tickctl gen --pcap day.pcap --record sent --date 2026-07-13 --seconds 2 --bbo 10000 "
           "--trades 50 && tickctl load --db db day.pcap");
    write_file("tickd.yaml", text_of(SMALL_MEMORY "%s\n", config));
    struct test_plant plant = plant_start("-c tickd.yaml");
    url = text_of("http://localhost:%d", (int)status_number("httpListeners.0"));
    assert_contains(read_file(plant.log), text_of(" http=%s\n", strrchr(url, ':') + 1));
    return plant;
}

/* The body, then the status. */
static char *fetch(const char *options, const char *path)
{
    return run_ok("curl -s --noproxy '*' -w '%%{http_code}' %s '%s%s'", options, url, path);
}

static void a_query_comes_back_as_json_csv_or_parquet(void **state)
{
    struct test_plant plant = start_with_a_day("");
    assert_string_equal(fetch("", "/query?q=1%2B1"), "[{\"x\":2}]\n200");
    assert_string_equal(fetch("-H 'Accept: text/csv' -d '`$(\"=1\";\"a\")'", "/query"),
                        "x\n'=1\na\n200");
    assert_string_equal(fetch("--data-urlencode 'q=1 + 1&3' -d format=csv", "/query"), "x\n2\n200");
    write_file("q", "delete date, recvTime from select from bbo where date=2026.07.13");
    for (int minor = 0; minor <= 1; minor++) {
        fetch(text_of("--http1.%d --data-binary @q -o got", minor), "/query?format=csv");
        run_ok("cmp got sent/bbo.csv");
    }
    fetch("--data-binary @q -o got", "/query?format=parquet");
    run_ok("tickctl query --db db --format parquet < q | cmp - got");

    const char *twice = fetch(text_of("'%s/query?q=a:1;a'", url), "/query?q=a");
    assert_true(g_str_has_prefix(twice, "[{\"x\":1}]\n200{\"error\": \"a: "));
    assert_contains(fetch("", "/status"), "\"durablePosition\"");
    plant_stop(plant);
}

static void bad_requests_are_told_why(void **state)
{
    struct test_plant plant = start_with_a_day("");
    assert_contains(fetch("-d 'select prise from trade'", "/query"), "price?\"}\n400");
    assert_contains(fetch("", "/query"), "give the query");
    assert_contains(fetch("", "/query?q=1&format=xml"), "json, csv or parquet");
    assert_contains(fetch("", "/query?q=1%2"), "400");
    assert_contains(fetch("", "/subscribe?syms=IBM"), "no parameter syms, only table, sym, from");
    assert_contains(fetch("", "/subscribe?from=til+3"), "from takes a position");
    assert_contains(fetch("", "/nothing"), "404");
    assert_contains(fetch("-X DELETE", "/query?q=1"), "405");
    assert_contains(fetch("-H \"X: $(printf %90000s x)x\" -H \"Y: $(printf %090000d 1)\"", "/"),
                    "431");
    run_ok("head -c 17000000 /dev/zero > large");
    assert_contains(run("curl -s --noproxy '*' --data-binary @large %s/query", url).out,
                    "over 16 MB");
    plant_stop(plant);
}

/* All that comes back for what the shell command prints, which is sent whole before any is read. */
static char *converse(const char *command)
{
    return run_ok("exec 3<>/dev/tcp/127.0.0.1/%s; { %s; } >&3 && tr -d '\\r' <&3",
                  strrchr(url, ':') + 1, command);
}

#define HOST "\\r\\nHost: localhost\\r\\n"
#define LAST "Connection: close\\r\\n\\r\\n"

static void assert_matches(const char *text, const char *pattern)
{
    if (!g_regex_match_simple(pattern, text, G_REGEX_DOTALL, 0))
        fail_msg("%s\ndoes not match %s", text, pattern);
}

static struct test_plant start_with_quotes(void)
{
    write_file("sym.q", "quote:([] time:`timespan$(); sym:`symbol$(); px:`float$())\n");
    write_file("tickd.yaml", SMALL_MEMORY "schema: sym.q\nhosts: [ticks.example]\n");
    struct test_plant plant = plant_start("-c tickd.yaml");
    url = text_of("http://localhost:%d", (int)status_number("httpListeners.0"));
    return plant;
}

static void requests_are_taken_in_every_form_that_http_allows(void **state)
{
    struct test_plant plant = start_with_quotes();
    assert_matches(
        converse("printf 'HEAD /healthz HTTP/1.1" HOST "\\r\\n"
                 "GET /query?q=41 HTTP/1.0" HOST "Connection: keep-alive\\r\\nExpect: "
                 "100-continue\\r\\n\\r\\n"
                 "POST /query HTTP/1.1" HOST "Expect: 100-Continue\\r\\nTransfer-Encoding: "
                 "chunked\\r\\n\\r\\n2;a=b\\r\\n6*\\r\\n1\\r\\n7\\r\\n0\\r\\nX: y\\r\\n\\r\\n"
                 "HEAD /query?q=1 HTTP/1.1" HOST "\\r\\n"
                 "GET http://localhost/query?q=43 HTTP/1.1\\r\\nHost: proxy\\r\\n" LAST "'"),
        "^HTTP/1.1 200 OK\nDate: \\w{3}, \\d\\d \\w{3} \\d{4} [0-9:]{8} GMT\nContent-Length: 3\n"
        "([^\n]+\n)+\n"
        "HTTP/1.1 200 .*Connection: keep-alive\n.*:41}]\n"
        "HTTP/1.1 100 Continue\n\nHTTP/1.1 200 .*:42}]\n"
        "HTTP/1.1 405 .*Allow: GET, POST\n([^\n]+\n)+\n"
        "HTTP/1.1 200 .*:43}]\n$");
    assert_matches(converse("printf 'GET http://other.example/query?q=1 HTTP/1.1" HOST LAST "'"),
                   "^HTTP/1.1 403");
    assert_contains(fetch("-H 'Content-Encoding: gzip' -d x", "/query"), "}\n415");
    plant_stop(plant);
}

static void one_who_is_refused_while_it_sends_still_reads_why(void **state)
{
    struct test_plant plant = start_with_quotes();
    assert_matches(converse("printf 'POST /query HTTP/1.1" HOST "Expect: 100-continue\\r\\n"
                            "Content-Length: 30000000\\r\\n\\r\\n'; head -c 30000000 /dev/zero"),
                   "^HTTP/1.1 413 .*over 16 MB");
    assert_matches(converse("printf 'POST /query HTTP/1.1" HOST "Transfer-Encoding: chunked\\r\\n"
                            "\\r\\n2000000\\r\\n'; head -c 32M /dev/zero"),
                   "^HTTP/1.1 413 .*over 16 MB");
    run_ok("echo secret | tickctl user --db db add ann --read");
    assert_matches(converse("printf 'POST /query HTTP/1.1" HOST
                            "Content-Length: 9000000\\r\\n\\r\\n'; head -c 9000000 /dev/zero"),
                   "^HTTP/1.1 401 ");
    plant_stop(plant);
}

#define PUBLISH ".u.upd[`quote;(`IBM;1.5)]"

static void other_origins_and_hosts_can_neither_query_nor_publish(void **state)
{
    struct test_plant plant = start_with_quotes();
    const char *const foreign[] = {"Origin: http://other.example",
                                   "Origin: null",
                                   "Origin: http://localhost:1",
                                   "Referer: http://other.example/",
                                   "Sec-Fetch-Site: cross-site",
                                   "Sec-Fetch-Site: same-site",
                                   "Host: other.example",
                                   "Host: localhost.other.example",
                                   "Host: 192.0.2.1",
                                   "Host:"};
    for (size_t i = 0; i < COUNT_OF(foreign); i++)
        assert_contains(fetch(text_of("-H '%s' -d '" PUBLISH "'", foreign[i]), "/query"), "}\n403");
    assert_contains(fetch("-G --data-urlencode 'q=" PUBLISH "'", "/query"), "}\n403");
    assert_string_equal(query_rows("count quote"), "0");
    const char *link = "-e https://wiki.example/ -H 'Sec-Fetch-Site: cross-site'";
    assert_contains(fetch(link, "/"), "</html>\n200");
    assert_contains(fetch(link, "/page/figures"), "}\n403");
    assert_contains(fetch(link, "/query?q=1"), "}\n403");
    assert_contains(fetch("-H 'Host: other.example'", "/"), "}\n403");
    /* What a browser sends over plain HTTP for a page that withholds its Referer. */
    const char *browser = "-A 'Mozilla/5.0 (X11; Linux x86_64)'";
    assert_contains(fetch(browser, "/query?q=1"), "another origin");
    assert_contains(fetch(browser, "/subscribe"), "}\n403");
    assert_contains(fetch(text_of("%s -e %s/", browser, url), "/query?q=1"), "200");
    assert_contains(fetch(text_of("%s -H 'Sec-Fetch-Site: none'", browser), "/query?q=1"), "200");
    assert_contains(fetch(text_of("%s -H 'Tickd-Request: 1'", browser), "/query?q=1"), "200");
    assert_contains(fetch(text_of("-H 'Origin: %s' -d '" PUBLISH "'", url), "/query"), "200");
    assert_string_equal(fetch("-H 'Host: Ticks.example:80' -d 'count quote'", "/query"),
                        "[{\"x\":1}]\n200");
    plant_stop(plant);
}

static void live_rows_come_as_events_and_a_stream_can_resume(void **state)
{
    struct test_plant plant = start_with_quotes();
    assert_contains(fetch("", "/subscribe?table=trade"), "no such table");
    const char *curl = "curl -sN --noproxy '*'";
    process_start("live", "%s '%s/subscribe?table=quote&sym=IBM,F'", curl, url);
    wait_until(strstr(run_ok("tickctl clients --db db"), "subscribed"));
    fetch("-d '.u.upd[`quote;(`T`IBM;1 2.5)]'", "/query");
    wait_until(strstr(read_file("live"), "\"sym\":\"IBM\",\"px\":2.5}]\n\n"));
    assert_true(g_str_has_prefix(read_file("live"), "event: quote\ndata: [{\"time\":\"0D"));
    assert_null(strstr(read_file("live"), "\"T\""));

    process_start("all", "%s '%s/subscribe?from=0'", curl, url);
    wait_until(g_regex_match_simple("2\\.5}]\n\n(.|\n)*id: \\d+\n", read_file("all"), 0, 0));
    fetch("-d '.u.upd[`quote;(`F;3.5)]'", "/query");
    process_start("rest",
                  "%s -H \"Last-Event-ID: $(sed -n '/2\\.5}/,$ s/^id: //p' all | head -1)\" "
                  "'%s/subscribe?from=0'",
                  curl, url);
    wait_until(strstr(read_file("rest"), "3.5}]"));
    assert_null(strstr(read_file("rest"), "IBM"));

    process_start("dated", "%s '%s/subscribe?from=2020-01-01T09:30'", curl, url);
    process_start("idle", "%s '%s/subscribe?from=now'", curl, url);
    wait_until(strstr(read_file("dated"), "3.5}]") && g_str_has_prefix(read_file("idle"), "id: "));
    plant_stop(plant);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(a_query_comes_back_as_json_csv_or_parquet),
        scratch_test(bad_requests_are_told_why),
        scratch_test(requests_are_taken_in_every_form_that_http_allows),
        scratch_test(one_who_is_refused_while_it_sends_still_reads_why),
        scratch_test(other_origins_and_hosts_can_neither_query_nor_publish),
        scratch_test(live_rows_come_as_events_and_a_stream_can_resume),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
