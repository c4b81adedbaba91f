/* Symbol lists, message filters and symbol maps: their files, in loads, and live across a reload.
 */
#include "dataplane/intake/symbol_file.h"
#include "tests/support/plant.h"
#include "tests/support/tapes.h"

/* The JSON, without its quotes, or the error. */
static char *read_as(json_t *(*read)(const char *, struct error *), const char *content)
{
    struct error err;
    write_file("f", content);
    json_auto_t *result = read("f", &err);
    g_autofree char *json = result ? json_dumps(result, JSON_COMPACT | JSON_SORT_KEYS) : NULL;
    g_auto(GStrv) parts = g_strsplit(json ? json : err.text, "\"", -1);
    g_autofree char *joined = g_strjoinv("", parts);
    return text_of("%s", joined);
}

static void files_are_read_as_people_save_them(void **state)
{
    static const char *const lists[] = {
        "BRK B\nJENAr\nSYM\n#12\n",
        "\xef\xbb\xbfSYM\r\n\r\n \"JENAr\" \r\n# A note\r\n#12\r\nBRK B",
        "SYM, JENAr,BRK B,\n#12\n",
        "My universe for July\n\nSYM\nJENAr\n#12\nBRK B\n",
        "Report;;\n;;\nName;Ticker;W\n\"S; Inc\";SYM;1,5\nx;JENAr;2\n;#12;\ny;BRK B;3\n",
        "sym\tnote\nSYM\tsome long words\nJENAr\n#12\nBRK B\n",
    };
    for (size_t l = 0; l < COUNT_OF(lists); l++)
        assert_string_equal(read_as(symbol_list_read, lists[l]),
                            "{#12:true,BRK B:true,JENAr:true,SYM:true}");
    assert_string_equal(read_as(symbol_list_read, "ibm\n"), "{IBM:true,ibm:true}");
    assert_contains(read_as(symbol_list_read, "A\nIBM AAPL GE\n"), "f:2: 'IBM AAPL GE' is not");
    assert_contains(read_as(symbol_list_read, "Symbol\n\n"), "lists no symbol");

    static const char *const maps[] = {
        "BRK.B,BRK B\nZEOWW,ZEOW W\n",
        "Names as in TAQ\n\nFrom;To\r\nBRK.B ; BRK B\r\n;\r\nZEOWW;\"ZEOW W\"\r\n",
        "note\tto\tfrom\nx\tBRK B\tBRK.B\n\tZEOW W\tZEOWW\n",
        "symbol|name\nBRK.B|BRK B\nZEOWW|ZEOW W\nZEOWW|ZEOW W\n",
    };
    for (size_t m = 0; m < COUNT_OF(maps); m++)
        assert_string_equal(read_as(symbol_map_read, maps[m]), "{BRK.B:BRK B,ZEOWW:ZEOW W}");
    assert_contains(read_as(symbol_map_read, "A,B\nA,C\n"), "f:2: A is already mapped to B");
    assert_contains(read_as(symbol_map_read, "A,B\nC\n"), "f:2: give the symbol as it is sent");
    assert_contains(read_as(symbol_map_read, "from,to\n"), "maps no symbol");
    assert_contains(read_as(symbol_map_read, "A,B,C\n"), "f:1: give the symbol");
}

static void a_load_lists_maps_and_filters(void **state)
{
    static const char *const symbols[] = {"IBM", "GE", "ABCDEFGH.WS", "ABCDEFGH.WT", "BRK.B"};
    struct pcap_writer pcap = pcap_begin("cts.pcap", (struct pcap_style){0});
    for (size_t s = 0; s < COUNT_OF(symbols); s++) {
        struct bytes sale = wire_fields("11'%s 1'0 4' 8:1 4:1 1:0 3'00 8:0 8:0 9'1", symbols[s]);
        struct bytes messages[] = {cta_message("TL", 'N', 1, sale), cta_message("TX", 'N', 2, sale),
                                   cta_message("ML", 'S', 0, wire_fields("2'1"))};
        pcap_add(&pcap, cta_block('T', s + 1, s, messages, COUNT_OF(messages)));
    }
    pcap_end(&pcap);
    write_file("list", "ibm\nABCDEFGH.WS\nBerkshire.B.shares\n");
    write_file("map", "ABCDEFGH.WS,W\nBRK.B,Berkshire.B.shares\nGE,G\n");
    assert_contains(run_ok("tickctl load --db db --tables status --symbols list --symbol-map map "
                           "--ignore tx cts.pcap"),
                    "8 stored + 0 duplicate + 7 ignored + 0 rejected (filtered 5, unlisted 2)");
    assert_string_equal(query_rows("exec sym from trade"), "IBM\nW\nBerkshire.B.shares");
    assert_string_equal(query_rows("(count correction;count status;count gaps)"), "0\n5\n0");

    /* The options are of that load alone, and hold for `native` too. */
    run_ok("tickctl gen --pcap gen.pcap --seconds 1 --bbo 2000 --trades 200 --date 2026.07.14");
    assert_contains(run_ok("tickctl load --db db --ignore bbo gen.pcap"),
                    "200 stored + 0 duplicate + 2,000 ignored + 0 rejected (filtered 2,000)");
    write_file("map", text_of("%s,RENAMED.AT.LENGTH\n", query_rows("exec last sym from trade")));
    run_ok("tickctl load --db other --symbol-map map gen.pcap");
    assert_string_equal(run_ok("tickctl query --db other 'exec last sym from trade'"),
                        "`RENAMED.AT.LENGTH\n");
    assert_contains(run("tickctl load --db db --ignore quotes gen.pcap").err,
                    "cannot ignore 'quotes'");
}

static void write_quotes(const char *path, uint64_t first_seq)
{
    struct pcap_writer pcap = pcap_begin(path, (struct pcap_style){0});
    int64_t time = TEN_O_CLOCK + (int64_t)first_seq;
    struct bytes messages[] = {tops_quote(time, "AA", 1, 1), tops_quote(time, "BB", 1, 1),
                               tops_trade(time, "BB", 1, 1, 0)};
    pcap_add(&pcap, iex_packet(1, first_seq, messages, COUNT_OF(messages)));
    pcap_end(&pcap);
}

static void send_quotes(uint64_t first_seq)
{
    write_quotes("live.pcap", first_seq);
    run_ok("tickctl replay live.pcap --memif feed.sock");
    wait_until(status_number("feeds.tops.received") == (int64_t)first_seq + 2);
}

static void a_reload_changes_them_and_the_directory_remembers(void **state)
{
    const char *config = SMALL_MEMORY "ports: [{name: p, driver: memif, device: feed.sock}]\n"
                                      "feeds: [{name: tops, protocol: iex, lines: [{port: p}], ";
    write_file("list", "AA\n");
    write_file("map", "BB,B\n");
    write_file("c.yaml", text_of("%ssymbols: list}]\n", config));
    struct test_plant plant = plant_start("-c c.yaml");
    send_quotes(1);
    write_file("list", "BB\n");
    write_file("c.yaml", text_of("%ssymbols: list, symbol_map: map, ignore: [T]}]\n", config));
    run_ok("tickctl reload --db db");
    send_quotes(4);
    write_file("list", "AA BBBB\n");
    assert_contains(run("tickctl reload --db db").err, "list:1: 'AA BBBB' is not one symbol");
    send_quotes(7);
    plant_stop(plant);

    write_quotes("later.pcap", 10);
    assert_contains(run_ok("tickctl load --db db later.pcap"), "(filtered 1, unlisted 1)");
    assert_string_equal(query_rows("select seq, sym from bbo"), "1,AA\n5,B\n8,B\n11,B");
    assert_string_equal(query_rows("count[trade]+count gaps"), "0");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(files_are_read_as_people_save_them),
        scratch_test(a_load_lists_maps_and_filters),
        scratch_test(a_reload_changes_them_and_the_directory_remembers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
