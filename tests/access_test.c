/* Users, roles, TLS, the audit log, and the kinds of listener. */
#include <stdio.h>

#include "tests/support/plant.h"

static struct test_plant plant;

static void start(const char *config)
{
    write_file("sym.q", "quote:([] time:`timespan$(); sym:`symbol$(); px:`float$())\n"
                        "orders:([] time:`timespan$(); sym:`symbol$(); px:`float$())\n");
    write_file("tickd.yaml", text_of(SMALL_MEMORY "schema: sym.q\n%s\n", config));
    plant = plant_start("-c tickd.yaml");
}

/* What `tickctl query` prints, on either output. */
static char *as(const char *credentials, const char *q)
{
    return run("tickctl query --connect '127.0.0.1:%d:%s' '%s' 2>&1", plant.port, credentials, q)
        .out;
}

static void roles_hold_by_user_and_by_table(void **state)
{
    run_ok("echo s3:cret | tickctl user --db db add ann --read=quote");
    run_ok("echo feed | tickctl user --db db add feed --publish=orders");
    run_ok("echo root | tickctl user --db db add boss --admin");
    start("");
    assert_contains(as("ann:wrong", "1"), "it hung up");
    assert_contains(as("nobody:s3:cret", "1"), "it hung up");
    assert_contains(as("ann:", "1"), "it hung up");
    assert_string_equal(as("feed:feed", ".u.upd[`orders;(`F;1f)]"), "");
    assert_contains(as("feed:feed", ".u.upd[`quote;(`F;1f)]"), "access");
    assert_contains(as("ann:s3:cret", ".u.upd[`quote;(`F;1f)]"), "access");
    assert_string_equal(as("ann:s3:cret", "count quote"), "0\n");
    assert_null(strstr(as("ann:s3:cret", "tables[]"), "orders"));
    const char *const prying[] = {"select from orders",
                                  "value `orders",
                                  "?[`orders;();0b;()]",
                                  ".Q.stored[`orders;::]",
                                  ".u.sub[`orders;`]",
                                  ".u.i",
                                  ".u.L"};
    for (size_t i = 0; i < COUNT_OF(prying); i++)
        assert_contains(as("ann:s3:cret", prying[i]), "error: ");
    assert_string_equal(as("boss:root", "count orders"), "1\n");
    process_start("sub", "tickctl sub --connect 127.0.0.1:%d:boss:root quote F", plant.port);
    wait_until(strcmp(as("boss:root", "count .u.w`quote"), "1\n") == 0);
    assert_string_equal(as("ann:s3:cret", "count raze .u.w"), "0\n");

    const char *curl = text_of("curl -s --noproxy '*' -o /dev/null -w '%%{http_code}' localhost:%d",
                               (int)status_number("httpListeners.0"));
    assert_string_equal(run_ok("%s/query?q=quote", curl), "401");
    assert_string_equal(run_ok("%s/query?q=quote -u ann:s3:cret", curl), "200");
    assert_string_equal(run_ok("%s/subscribe?table=orders -u ann:s3:cret", curl), "403");
    assert_string_equal(run_ok("%s/status -u ann:s3:cret", curl), "403");
    plant_stop(plant);

    const char *audit = read_file("db/audit.log");
    assert_contains(audit, "\"error\":\"wrong password\"");
    assert_true(g_regex_match_simple("\"query\".*\"ann\".*\"count quote\"", audit, 0, 0));
    assert_int_equal(run("grep -rq cret db/audit.log db/users.json %s", plant.log).status, 1);
    assert_string_equal(run_ok("stat -c %%a db/audit.log db/users.json"), "600\n600\n");
}

static void changes_apply_at_once_and_networks_need_no_password(void **state)
{
    start("");
    run_ok("mkfifo in");
    process_start("early", "tickctl query --connect 127.0.0.1:%d <> in", plant.port);
    wait_until(strstr(run_ok("tickctl clients --db db"), "idle"));
    run_ok("tickctl user --db db add office --network 192.0.2.0/24 --admin");
    wait_until(strstr(run_ok("tickctl clients --db db"), "No clients"));
    assert_contains(as("", "1"), "it hung up");
    run_ok("tickctl user --db db add v4 --network 127.0.0.0/8 --read=quote");
    run_ok("tickctl user --db db add v6 --network ::1 --read=quote");
    assert_contains(as("boss:", ".z.u"), "`v");
    assert_contains(as("office:x", "count orders"), "error: ");
    run_ok("tickctl user --db db remove v4 && tickctl user --db db remove v6");
    assert_contains(as("", "1"), "it hung up");
    assert_contains(run("tickctl user --db db add x --read < /dev/null").err, "the password of x");
    assert_int_equal(run("tickctl user --db db add x").status, 2);
    plant_stop(plant);
}

static void a_kdb_users_file_is_imported_whole_or_not_at_all(void **state)
{
    write_file("bad", "ann:one\nbob\n");
    assert_contains(run("tickctl user --db db import bad --read").err, "bad:2: expected");
    write_file("bad", "ann:one \n");
    assert_contains(run("tickctl user --db db import bad --read").err,
                    "bad:1: the password begins");
    write_file("bad", "ann:one\nann:two\n");
    assert_contains(run("tickctl user --db db import bad --read").err, "bad:2: ann is there twice");
    assert_contains(run_ok("tickctl user --db db list"), "There are no users");
    run_ok("printf '\\357\\273\\277ann:one\\r\\n\\r\\nbob:%%s\\r\\ncy:%%s' $(printf two | md5sum | "
           "head -c 32) "
           "$(printf three | sha1sum | head -c 40 | tr a-f A-F) > users");
    run_ok("tickctl user --db db import users --read");
    start("");
    assert_string_equal(as("ann:one", ".z.u"), "`ann\n");
    assert_string_equal(as("bob:two", ".z.u"), "`bob\n");
    assert_string_equal(as("cy:three", ".z.u"), "`cy\n");
    assert_contains(as("bob:one", "1"), "it hung up");
    plant_stop(plant);
}

static void an_address_beyond_loopback_takes_users(void **state)
{
    if (run("unshare -rn true").status != 0) {
        puts("skipped: no private network namespace can be made here");
        skip();
    }
    write_file("open.yaml", SMALL_MEMORY "listen: [{port: 5010, address: 0.0.0.0}]\n");
    struct outcome refused = run("unshare -rn tickd -c open.yaml");
    assert_int_equal(refused.status, 1);
    assert_contains(refused.err, "0.0.0.0:5010 is beyond loopback, which takes users");
}

static void both_kinds_of_port_speak_tls(void **state)
{
    run_ok(
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost "
        "-keyout key.pem -out cert.pem");
    start("tls: {certificate: cert.pem, key: key.pem}\n"
          "listen: [{port: 0, tls: true}, {port: 0, protocol: http, tls: true}]");
    /* The reader pauses, so that writes block and go on from the kept copy. */
    run_ok("curl -s --noproxy '*' --cacert cert.pem 'https://localhost:%d/query?q=til+2000000&"
           "format=csv' | (sleep 1; tail -n +2) | cmp - <(seq 0 1999999)",
           (int)status_number("httpListeners.0"));
    write_file("ask", "printf '\\3\\0\\1\\1\\0\\0\\21\\0\\0\\0\\12\\0\\3\\0\\0\\0002+2'");
    assert_string_equal(
        run_ok("(bash ask; printf hang-up-now) | openssl s_client -quiet -verify_return_error "
               "-CAfile cert.pem 127.0.0.1:%d | od -An -tx1 -w32",
               plant.port),
        " 03 01 02 00 00 11 00 00 00 f9 04 00 00 00 00 00 00 00\n");
    assert_contains(as("someone:in-the-clear", "1"), "cannot connect");
    plant_stop(plant);
    assert_contains(read_file(plant.log), "disconnected: TLS");

    run_ok("rm key.pem");
    assert_contains(run("tickd -c tickd.yaml").err, "key.pem for TLS (No such file");
}

static void tickctl_and_a_chained_plant_check_the_certificate_and_its_name(void **state)
{
    run_ok("for n in cert other; do openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 "
           "-nodes -subj /CN=localhost -keyout $n.key -out $n.pem; done; "
           "echo secret | tickctl user --db db add ann --admin");
    start("tls: {certificate: cert.pem, key: cert.key}\nlisten: [{port: 0, tls: true}]");
    const char *address = text_of("tcps://localhost:%d:ann:secret", plant.port);
    const char *ask = "SSL_CA_CERT_FILE=cert.pem tickctl query --format csv --connect";
    run_ok("%s %s 'upd[`quote;(100000#`A;100000#1f)]'", ask, address);
    run_ok("%s %s 'til 300000' | tail -n +2 | cmp - <(seq 0 299999)", ask, address);
    assert_contains(run("tickctl query --connect %s 1", address).err, "is not trusted");
    assert_contains(run("SSL_CA_CERT_FILE=other.pem tickctl sub --connect %s quote", address).err,
                    "is not trusted");
    assert_contains(run("SSL_CA_CERT_FILE=none.pem tickctl diff db %s", address).err, "none.pem");
    assert_contains(run("%s tcps://127.0.0.1:%d 1", ask, plant.port).err, "not for 127.0.0.1");

    write_file("copy.yaml", text_of(SMALL_MEMORY "upstreams: [{name: up, connect: '%s', ca: "
                                                 "cert.pem}]\n",
                                    address));
    struct test_plant copy = plant_start("-c copy.yaml --db copy");
    run_ok("%s %s 'upd[`quote;(`B;2f)]'", ask, address);
    wait_until(
        run("SSL_CA_CERT_FILE=cert.pem tickctl diff copy %s --table quote", address).status == 0);
    assert_contains(run("%s tcps://localhost:%d 1", ask, copy.port).err, "TLS failed");
    plant_stop(copy);
    plant_stop(plant);
}

static void gateways_share_a_port_and_a_unix_socket(void **state)
{
    write_file("desk.q", "fee:1\n");
    const char *config =
        "gateways: 3\nfunctions: [desk.q]\nlisten: [{port: 0, socket: q.sock, unix: true}]";
    start(config);
    assert_true(status_number("processes.gateway3.pid") > 0);
    write_file("desk.q", "fee:2\n");
    run_ok("tickctl reload --db db && mkfifo in");
    for (int i = 0; i < 12; i++) {
        assert_string_equal(as("", "fee"), "2\n");
        process_start(text_of("client%d", i), "tickctl query --connect $PWD/q.sock <> in");
    }
    const char *ids = "tickctl clients --db db | awk '$4 == \"idle\" {print $1}' | sort -u";
    wait_until(strcmp(run_ok("%s | wc -l", ids), "12\n") == 0);
    run_ok("for id in $(%s); do tickctl kill --db db $id --disconnect || exit 1; done", ids);
    wait_until(strstr(run_ok("tickctl clients --db db"), "No clients"));
    assert_string_equal(run_ok("tickctl query --connect unix://%d fee", plant.port), "2\n");
    plant_kill(plant);
    start(config);
    assert_string_equal(run_ok("tickctl query --connect ./q.sock fee"), "2\n");
    plant_stop(plant);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(roles_hold_by_user_and_by_table),
        scratch_test(changes_apply_at_once_and_networks_need_no_password),
        scratch_test(a_kdb_users_file_is_imported_whole_or_not_at_all),
        scratch_test(an_address_beyond_loopback_takes_users),
        scratch_test(both_kinds_of_port_speak_tls),
        scratch_test(tickctl_and_a_chained_plant_check_the_certificate_and_its_name),
        scratch_test(gateways_share_a_port_and_a_unix_socket),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
