/* tickd as a system service: what it tells systemd, and which privileges it keeps. */
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "tests/support/plant.h"

static void need_root(void)
{
    if (geteuid() == 0)
        return;
    print_message("skipped: changing user needs root\n");
    skip();
}

/* Gives "" if nothing comes in that time. */
static char *next_notice(int listener, int patience_ms)
{
    char notice[256] = "";
    if (poll(&(struct pollfd){listener, POLLIN, 0}, 1, patience_ms) == 1)
        assert_true(recv(listener, notice, sizeof notice - 1, 0) > 0);
    return text_of("%s", notice);
}

static void await_notice(int listener, const char *wanted)
{
    wait_until(strcmp(next_notice(listener, 100), wanted) == 0);
}

static void the_watchdog_goes_hungry_while_a_poll_core_is_stuck(void **state)
{
    struct sockaddr_un address = {AF_UNIX, "notify"};
    int listener = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    assert_int_equal(bind(listener, &address, sizeof address), 0);
    write_file("small.yaml", SMALL_MEMORY);
    GPid plant = process_start("log", "env NOTIFY_SOCKET=$PWD/notify WATCHDOG_USEC=200000 "
                                      "tickd -c small.yaml --db db --port 0");
    await_notice(listener, "READY=1");
    assert_int_equal(status_number("healthy"), 1);
    await_notice(listener, "WATCHDOG=1");

    pid_t capture = status_number("processes.capture.pid");
    process_freeze(capture);
    wait_until(!*next_notice(listener, 500));
    wait_until(strstr(read_file("log"), "poll thread is stuck"));
    kill(capture, SIGCONT);
    await_notice(listener, "WATCHDOG=1");

    kill(plant, SIGTERM);
    await_notice(listener, "STOPPING=1");
    assert_int_equal(process_stop(plant, 0), 0);
    close(listener);
}

static bool may_use_raw_sockets(const char *role)
{
    enum { NET_RAW = 13 };
    char *held = run_ok("awk '/^CapPrm/ {print $2}' /proc/%d/status",
                        (int)status_number(text_of("processes.%s.pid", role)));
    return g_ascii_strtoull(held, NULL, 16) >> NET_RAW & 1;
}

static void only_capture_keeps_the_plants_network_privileges(void **state)
{
    need_root();
    struct test_plant plant = plant_start("%s", "");
    assert_true(may_use_raw_sockets("capture"));
    assert_false(may_use_raw_sockets("gateway"));
    assert_false(may_use_raw_sockets("writer"));
    plant_stop(plant);
}

static void what_root_writes_in_another_users_plant_is_that_users(void **state)
{
    need_root();
    for (int day = 1; day <= 2; day++)
        write_file(text_of("%d.csv", day),
                   text_of("date,time,sym,price\n2026-07-0%d,09:30:00,IBM,10%d\n", day, day));
    run_ok("chmod 755 . && chmod 600 2.csv && tickctl load --db db --table trade 1.csv && "
           "chown -R 65534:65534 db");
    run_ok("tickctl load --db db --table trade 2.csv && tickctl eod --db db && "
           "tickctl user --db db add desk --network 10.0.0.0/8 --read && tickctl verify --db db");
    assert_string_equal(query_rows("exec price from trade"), "101\n102");
    assert_string_equal(run_ok("find db ! -uid 65534"), "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(the_watchdog_goes_hungry_while_a_poll_core_is_stuck),
        scratch_test(only_capture_keeps_the_plants_network_privileges),
        scratch_test(what_root_writes_in_another_users_plant_is_that_users),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
