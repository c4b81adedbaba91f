/* The limits of docs/limits.md that no other test meets. Each refusal is quick, small and clear. */
#include <arpa/inet.h>
#include <unistd.h>

#include "tests/support/broker.h"
#include "tests/support/plant.h"

#define CAPPED "ulimit -t 10; export ASAN_OPTIONS=hard_rss_limit_mb=1000; "
/* `n 3 x` prints xxx, and `each 3 a%d,` prints a1,a2,a3, */
#define MAKERS                                            \
    "n() { yes -- \"$2\" | head -n $1 | tr -d '\\n'; }; " \
    "each() { seq $1 | awk -v f=\"$2\" '{printf f, $1, $1}'; }; "

static struct test_plant plant;
static int http_port;

struct excess {
    const char *input, *refusal; /* The first is a shell command that prints it. */
};

static void assert_refused(const char *command, const struct excess *cases, size_t count)
{
    size_t wrong = 0;
    for (const struct excess *each = cases; each < cases + count; each++) {
        struct outcome ran = run("%s{ %s; } > in; " CAPPED "%s", MAKERS, each->input, command);
        if (ran.status == 1 && strstr(ran.err, each->refusal))
            continue;
        print_message("%s\n    gave %d: %.300s\n", each->input, ran.status, ran.err);
        wrong++;
    }
    assert_int_equal(wrong, 0);
}

/* Each leaves a printf open. $HELD is the address of the test's own broker. */
#define UPSTREAM "printf 'upstreams: {name: u, connect: '$HELD', "
#define BROKER "printf 'mqtt: {connect: '$HELD', "
#define BRIDGE BROKER "in: {name: b, table: trade, "
#define DERIVE "printf 'derived:\\n- name: d\\n  query: >\\n    "

static void a_config_past_a_limit(void **state)
{
    static const struct excess cases[] = {
        {"n 1100000 '#'", "longer than the limit"},
        {"printf 'shards: '; n 1000000 [", "nest"},
        {"printf 'shards: '; n 250000 '{a: '", "nest"},
        {"n 400000 '- '", "nest"},
        {"each 60000 '- &a%d 1\\n'", "1000 anchors"},
        {"echo 'shards: &a [*a]'", "in:1"},
        {"echo 'shards: 65'", "to 64"},
        {"echo 'gateways: 9'", "to 8"},
        {"echo 'memory: {ring: 64G}'", "32"},
        {"echo listen:; each 33 '- {port: %d}\\n'", "to 32"},
        {"echo ports:; each 33 '- {name: p%d, driver: memif, device: s%d}\\n'", "to 32"},
        {"echo feeds:; each 513 '- {name: f%d, protocol: iex}\\n'", "to 512"},
        {"echo 'feeds: [{name: f, protocol: iex, lines: ['; n 5 '{port: p},'; echo ']}]'", "to 4"},
        {"echo derived:; each 65 '- {name: d%d, query: select from trade}\\n'", "to 64"},
        {"echo upstreams:; each 17 '- {name: u%d, connect: '$HELD'}\\n'", "to 16"},
        {UPSTREAM "tables: ['; each 257 t%d,; echo ']}'", "to 256"},
        {UPSTREAM "symbols: ['; each 16385 S%d,; echo ']}'", "to 16384"},
        {"echo mqtt:; each 9 '- {connect: '$HELD'}\\n'", "to 8"},
        {BROKER "in: ['; each 17 '{name: b%d, table: trade, topics: x},'; echo ']}'", "to 16"},
        {BROKER "out: ['; each 17 '{name: b%d, table: trade, topic: x},'; echo ']}'", "to 16"},
        {BRIDGE "topics: ['; each 33 x%d,; echo ']}}'", "to 32"},
        {BRIDGE "topics: '; n 128 x/; echo 'x}}'", "more than 128 levels"},
        {BRIDGE "topics: '; n 65536 x; echo '}}'", "no topic"},
        {BRIDGE "topics: x, fields: {'; each 257 'c%d: k,'; echo '}}}'", "256"},
        {BRIDGE "topics: x, window: 16385}}'", "to 16384"},
        {DERIVE
         "'; n 8 '(select count i by sym from trade) uj '; echo 'select count i by sym from trade'",
         "8 tables"},
        {DERIVE "select '; each 2048 'c%d:sum price+%d,'; echo 'count i by sym from trade'",
         "2047 aggregates"},
        {"echo functions:; each 65 '- f%d.q\\n'", "to 64"},
    };
    struct test_broker broker = broker_start("");
    g_setenv("HELD", text_of("127.0.0.1:%d", broker.port), true);
    assert_refused("tickd -c in --db db --port 0", cases, COUNT_OF(cases));
    broker_stop(broker);
}

#define TABLE_HEAD "([]time:`timespan$();sym:`$()"

static void a_schema_past_a_limit(void **state)
{
    static const struct excess cases[] = {
        {"each 257 't%d:" TABLE_HEAD ")\\n'", "more than 256 tables"},
        {"printf 't:" TABLE_HEAD "'; each 1023 ';c%d:()'; echo ')'", "more than 1024 columns"},
        {"n 128 t; echo ':" TABLE_HEAD ")'", "longer than 127"},
        {"printf t:; n 1000000 '('", "in:1"},
        {"head -c 17M /dev/zero | tr '\\0' ' '", "longer than the limit"},
    };
    assert_refused("tickd --schema in --db db --port 0", cases, COUNT_OF(cases));
}

static void a_query_past_a_limit(void **state)
{
    static const struct excess cases[] = {
        {"head -c 17M /dev/zero | tr '\\0' 1", "16 MB"},
        {"n 1000000 '{'", "nest"},
        {"n 100000 'select from '", "nest"},
        {"printf +; n 1000000 /", "nest"},
        {"printf first; n 300000 '[0]'", "nest"},
        {"echo '{.z.s x}0'", "stack"},
        {"echo '{[a;b;c;d;e;f;g;h;i]1}'", "params"},
        {"printf {; each 1001 'a%d:1;'; echo }", "1000 locals"},
        {"echo '{x set 1}each`$\"v\",/:string til 100001'", "100000 variables"},
        {"n 17 a.; echo a:1", "16 dots"},
        {"echo 't:flip(c:`$\"c\",/:string til 1025)!1025#enlist 1 2;?[t;();c!c;()]'",
         "1024 columns"},
        {"echo '{`$string[x],100000#\"a\"}each til 1400'", "limit"},
    };
    run_ok("mkdir -p hdb/t && printf '\\377\\1\\13\\0\\0\\0\\0\\0' | tee hdb/sym > hdb/t/.d");
    assert_refused("tickctl query --db hdb < in", cases, COUNT_OF(cases));
}

static void a_text_file_past_a_limit(void **state)
{
    static const struct excess cases[] = {
        {"printf time,sym; each 3000 ',c%d'; echo; echo 10:00,A", "2048"},
        {"each 100 'title %d\\n'; echo time,sym,price; echo 10:00,A,1", "header"},
        {"echo time,sym,price; printf 10:00,; n 70000 A; echo ,1", "64 KB"},
    };
    write_file("c.yaml", SMALL_MEMORY);
    plant = plant_start("-c c.yaml");
    assert_refused("tickctl load --db db --protocol csv --table trade --date 2026-07-13 in", cases,
                   COUNT_OF(cases));
    static const struct excess password[] = {{"n 513 p; echo", "512"}};
    assert_refused("tickctl user --db db add ann --read < in", password, 1);
    plant_stop(plant);
}

/* Clients */

static void start_plant(const char *config)
{
    write_file("c.yaml", text_of(SMALL_MEMORY "%s\n", config));
    plant = plant_start("-c c.yaml");
    http_port = status_number("httpListeners.0");
}

static void stop_small_plant(void)
{
    const char *status =
        read_file(text_of("/proc/%ld/status", status_number("processes.gateway.pid")));
    assert_in_range(strtol(strstr(status, "VmHWM:") + strlen("VmHWM:"), NULL, 10), 1, GIB / KIB);
    plant_stop(plant);
}

static int dial_and_say(int port, const char *text, size_t size)
{
    struct sockaddr_in address = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {0}};
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){60, 0}, sizeof(struct timeval));
    assert_int_equal(connect(fd, &address, sizeof address), 0);
    assert_int_equal(send(fd, text, size, MSG_NOSIGNAL), size);
    return fd;
}

static int greet(const char *credentials)
{
    return dial_and_say(plant.port, text_of("%s\3", credentials), strlen(credentials) + 2);
}

static char *heard(int fd)
{
    char text[512];
    ssize_t size = recv(fd, text, sizeof text, 0);
    return text_of("%.*s", (int)MAX(size, 0), text);
}

static void a_request_or_a_reply_past_a_limit(void **state)
{
    start_plant("limits: {query_memory: 8G}");
    static const struct excess queries[] = {{"echo '3000#enlist til 100000'", "than the 2 GB"}};
    assert_refused(text_of("tickctl query --connect %d < in", plant.port), queries, 1);
    const char *post =
        "POST /query HTTP/1.1\r\nHost: localhost\r\nContent-Length: 16777217\r\n\r\n";
    int fd = dial_and_say(http_port, post, strlen(post));
    assert_contains(heard(fd), "over 16 MB");
    close(fd);

    fd = greet("ann");
    assert_string_equal(heard(fd), "\3");
    assert_int_equal(send(fd, "\1\1\0\0\1\0\0\20", 8, 0), 8); /* A header alone. */
    assert_contains(text_of("%s", recv(fd, (char[9]){0}, 9, MSG_WAITALL) == 9 ? heard(fd) : ""),
                    "the most is 268435456");
    close(fd);
    fd = greet(text_of("%01100d", 0));
    assert_string_equal(heard(fd), "");
    close(fd);
    stop_small_plant();
}

static void a_crowd_past_the_limit(void **state)
{
    start_plant("limits: {clients: 500}");
    int fds[500];
    for (size_t i = 0; i < COUNT_OF(fds); i++)
        assert_string_equal(heard(fds[i] = greet("ann")), "\3");
    const char *query = text_of("tickctl query --connect %d 1", plant.port);
    assert_contains(run("%s", query).err, "too many clients");
    assert_string_equal(run_ok("curl -s --noproxy '*' -w '%%{http_code}' 127.0.0.1:%d", http_port),
                        "{\"error\": \"limit: the server has too many clients\"}\n503");
    for (size_t i = 0; i < COUNT_OF(fds); i++)
        close(fds[i]);
    wait_until(run("%s", query).status == 0);
    stop_small_plant();
}

static void logins_past_the_limit(void **state)
{
    run_ok("echo secret | tickctl user --db db add ann --read");
    start_plant("limits: {handshake_time: 1m}");
    int fds[200];
    for (size_t i = 0; i < COUNT_OF(fds); i++) /* Those that share a password share its check. */
        fds[i] = greet("ann:secret");
    for (size_t i = 0; i < COUNT_OF(fds); close(fds[i++]))
        assert_string_equal(heard(fds[i]), "\3");

    for (size_t i = 0; i < COUNT_OF(fds); i++) {
        const char *pair = text_of("ann:%zu", i);
        g_autofree char *basic = g_base64_encode((const guchar *)pair, strlen(pair));
        const char *get =
            text_of("GET / HTTP/1.1\r\nHost: localhost\r\nAuthorization: Basic %s\r\n\r\n", basic);
        fds[i] = dial_and_say(http_port, get, strlen(get));
    }
    wait_until(strstr(read_file(plant.log), "too many passwords"));
    assert_string_equal(run_ok("tickctl query --connect 127.0.0.1:%d:ann:secret 1", plant.port),
                        "1\n");
    size_t crowded = 0;
    for (size_t i = 0; i < COUNT_OF(fds); close(fds[i++])) {
        char text[512] = "";
        recv(fds[i], text, sizeof text - 1, MSG_DONTWAIT);
        crowded += g_str_has_prefix(text, "HTTP/1.1 429") && strstr(text, "too many passwords");
    }
    assert_in_range(crowded, 1, COUNT_OF(fds) - 64);
    stop_small_plant();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(a_config_past_a_limit),
        scratch_test(a_schema_past_a_limit),
        scratch_test(a_query_past_a_limit),
        scratch_test(a_text_file_past_a_limit),
        scratch_test(a_request_or_a_reply_past_a_limit),
        scratch_test(a_crowd_past_the_limit),
        scratch_test(logins_past_the_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
