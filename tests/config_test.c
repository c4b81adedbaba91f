/* How tickd starts, and what it says when it cannot. */
#include "base/region.h"
#include "tests/support/plant.h"

static void assert_refused(const char *arguments, int status, const char *words)
{
    struct outcome outcome = run("tickd %s", arguments);
    assert_contains(outcome.err, words);
    assert_int_equal(outcome.status, status);
}

static void a_wrong_config_is_named_by_line_before_anything_is_made(void **state)
{
    static const char *const cases[][2] = {
        {"db: db\nshard: 2\n", "c.yaml:2: unknown key 'shard'; the keys here are db, schema,"},
        {"clock: wall\n\nclock: feed\n", "c.yaml:3: clock is given twice"},
        {"memory:\n\tring: 1G\n",
         "c.yaml:2: found character that cannot start any token; indent with spaces"},
        {"memory:\n  ring: 100\n", "c.yaml:2: ring takes a size such as 512M or 2G, not '100'"},
        {"memory:\n  ring: 100M\n", "c.yaml:2: ring takes a power of two"},
        {"zone: Mars/Olympus\n", "c.yaml:1: unknown time zone 'Mars/Olympus'"},
        {"rollover: 25:00\n", "c.yaml:1: rollover takes a time of day such as 17:10"},
        {"shards: 0\n", "c.yaml:1: shards takes a whole number from 1 to 64"},
        {"shards:\n- letters: A-M\n- letters: M-Z\n", "c.yaml:3: M is in two shards"},
        {"shards:\n- letters: A-L\n- letters: N-Z\n", "no shard has the letter M"},
        {"shards:\n- core: 1000\n", "c.yaml:2: there is no core 1000"},
        {"ports:\n- name: p\n  driver: memif\n", "c.yaml:2: this entry needs 'device'"},
        {"feeds:\n- name: f\n  protocol: fix\n  lines: [{port: p}]\n",
         "c.yaml:3: unknown protocol 'fix'"},
        {"feeds:\n- name: f\n  protocol: iex\n  lines:\n  - port: p\n",
         "c.yaml:5: there is no port p"},
        {"ports: [{name: p, driver: memif, device: s}]\nfeeds:\n- {name: f, protocol: iex, lines: "
         "[{port: p}]}\n"
         "- {name: g, protocol: iex, lines: [{port: p}]}\n",
         "c.yaml:4: the feed f already has"},
        {"schema: bad.q\n", "bad.q:2: `flot is not a type"},
    };
    write_file("bad.q", "t:([]time:`timespan$();sym:`$();\n x:`flot$())");
    for (size_t c = 0; c < COUNT_OF(cases); c++) {
        write_file("c.yaml", cases[c][0]);
        assert_refused("-c c.yaml --port 0", 1, cases[c][1]);
        assert_false(g_file_test("db", G_FILE_TEST_EXISTS));
    }
    assert_refused("--protocol iex", 2, "one of --memif and --iface");
}

static void a_config_saved_on_windows_works(void **state)
{
    write_file("c.yaml", "\xef\xbb\xbf# plant\r\nShards: 3\r\nClock: FEED\r\nlimits:\r\n"
                         "memory:\r\n  ring: 8 MB\r\n  rdb: 0.25GiB\r\n  hugepages: Off\r\n");
    struct test_plant plant = plant_start("-c c.yaml");
    assert_int_equal(status_number("shards.2.rows"), 0);
    assert_int_equal(status_number("memory.rdb.bytes"), 256 * MIB);
    plant_stop(plant);
}

static void one_plant_has_a_directory_and_a_port(void **state)
{
    struct test_plant plant = plant_start("%s", "");
    assert_refused("-c small.yaml --db db --port 0", 1, "another plant is already running on db");
    assert_refused(text_of("--db other --port %d", plant.port), 1,
                   text_of("port %d is already in use", plant.port));
    assert_int_equal(status_number("healthy"), 1);
    assert_string_equal(run_ok("find db $(readlink db/run/ring) ! -type l -perm /077"), "");
    const char *ring = g_strchomp(run_ok("readlink db/run/ring"));
    plant_stop(plant);
    assert_false(g_file_test(ring, G_FILE_TEST_EXISTS));
    assert_int_equal(run("tickctl status --db db").status, 1);
}

static void a_directory_remembers_its_schema_and_calendar(void **state)
{
    write_file("sym.q", "t:([]time:`timespan$();sym:`$();x:`int$())");
    write_file("c.yaml", SMALL_MEMORY "zone: Europe/London\nschema: sym.q\n");
    plant_stop(plant_start("-c c.yaml"));
    plant_stop(plant_start("%s", ""));
    assert_string_equal(query_rows("tables[]"), "gaps\nt");
    write_file("c.yaml", "\nzone: Asia/Tokyo\n");
    assert_refused("-c c.yaml --port 0", 1, "c.yaml:2: the dates in");
    write_file("sym.q", "t:([]time:`timespan$();sym:`$();x:`long$())");
    assert_refused("--schema sym.q --port 0", 1,
                   "column x of t is stored as `int$() and cannot become `long$()");
}

static void hugepages_that_are_required_and_missing_are_counted_out(void **state)
{
    size_t too_many = hugepages_reserved() + 100;
    write_file("c.yaml", text_of("memory: {ring: 8M, rdb: %zuM, hugepages: on}\n", 2 * too_many));
    assert_refused("-c c.yaml --port 0", 1,
                   text_of("%zu hugepages of 2 MB are needed and ", too_many + 5));
    assert_refused("-c c.yaml --port 0", 1, "sysctl vm.nr_hugepages=");
}

static void a_port_that_cannot_open_stops_the_start(void **state)
{
    write_file("c.yaml", SMALL_MEMORY);
    assert_refused("-c c.yaml --port 0 --protocol iex --iface nosuch0 --group 239.255.0.1:1", 1,
                   "there is no interface nosuch0");
    write_file("precious", "data");
    assert_refused("-c c.yaml --port 0 --protocol iex --memif precious", 1,
                   "cannot listen on the memif socket");
    assert_string_equal(read_file("precious"), "data");
    assert_string_equal(run_ok("find db -name ring"), "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(a_wrong_config_is_named_by_line_before_anything_is_made),
        scratch_test(a_config_saved_on_windows_works),
        scratch_test(one_plant_has_a_directory_and_a_port),
        scratch_test(a_directory_remembers_its_schema_and_calendar),
        scratch_test(hugepages_that_are_required_and_missing_are_counted_out),
        scratch_test(a_port_that_cannot_open_stops_the_start),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
