/* ctl/tickd/main.c - the command line of tickd. */
#include <argp.h>
#include <glib.h>
#include <sys/stat.h>

#include "base/log.h"
#include "base/privileges.h"
#include "ctl/option.h"
#include "ctl/tickd/supervisor.h"
#include "dataplane/feeds/protocol.h"

const char *argp_program_version = "tickd " TICKD_VERSION;

enum {
    KEY_PORT = 'p', /* As in q. */
    KEY_DB = 0x100,
    KEY_SCHEMA,
    KEY_TABLES,
    KEY_DERIVE,
    KEY_HTTP_PORT,
    KEY_SHARDS,
    KEY_MODE,
    KEY_CLOCK,
    KEY_PROTOCOL,
    KEY_MEMIF,
    KEY_IFACE,
    KEY_GROUP,
    KEY_DRIVER,
    KEY_PRIVATE,
};

static const struct argp_option options[] = {
    {"config", 'c', "FILE", 0, "A YAML config; flags override it", 0},
    {"db", KEY_DB, "DIR", 0, "The plant's directory (default ./db)", 0},
    {"schema", KEY_SCHEMA, "FILE", 0, "A sym.q (default: the directory's, or bbo and trade)", 0},
    {"tables", KEY_TABLES, "T,...", 0, "Built-in tables to add: " BUILTIN_NAMES, 0},
    {"derive", KEY_DERIVE, "NAME=QUERY", 0, "Keep a table equal to a query, such as bars", 0},
    {"port", KEY_PORT, "N", 0, "The kdb+ port, on loopback (default 5010; 0: any)", 0},
    {"http-port", KEY_HTTP_PORT, "N", 0, "The HTTP port (default 8080 if it is free; 0: any)", 0},
    {"shards", KEY_SHARDS, "N", 0, "How many RDB shards (default 1)", 0},
    {"mode", KEY_MODE, "sharded|basic", 0, "basic has one shard and no writedown", 0},
    {"clock", KEY_CLOCK, "wall|feed", 0, "What the current date follows (default wall)", 0},
    {"protocol", KEY_PROTOCOL, "P", 0, "Add a feed named P, of protocol " PROTOCOL_NAMES, 1},
    {"memif", KEY_MEMIF, "SOCKET", 0, "Receive it as a memif server", 1},
    {"iface", KEY_IFACE, "IF", 0, "Receive it from a network interface", 1},
    {"group", KEY_GROUP, "GROUP:PORT", 0, "Its multicast group and UDP port", 1},
    {"driver", KEY_DRIVER, "D", 0,
     "For --iface: af_packet (default), or af_xdp, which takes the "
     "interface away from the host",
     1},
    {"private", KEY_PRIVATE, NULL, OPTION_HIDDEN, NULL, 0},
    {0},
};

static void check_feed_flags(const struct flags *flags, struct argp_state *state)
{
    if (flags->protocol ? !flags->memif == !flags->iface
                        : flags->memif || flags->iface || flags->group.port)
        argp_error(state, "a feed takes --protocol, and one of --memif and --iface");
    if (!flags->protocol && selection_is_given(&flags->selection))
        argp_error(state,
                   "--symbols, --symbol-map, --ignore, --raw and --exchange go with --protocol");
    if (flags->iface && !flags->group.port)
        argp_error(state, "--iface needs --group, such as 239.255.0.1:30001");
    if (flags->driver != UNSET && !flags->iface)
        argp_error(state, "--driver goes with --iface");
}

static void add_derived(struct flags *flags, const char *text, struct argp_state *state)
{
    size_t length = strcspn(text, "= "), gap = strspn(text + length, " ");
    if (!length || text[length + gap] != '=' || !text[length + gap + 1])
        return argp_error(state, "--derive takes a name, = and a query, such as 'bar=select last "
                                 "price by sym, 1 xbar time.minute from trade'");
    if (flags->derived_count == DERIVED_MAX)
        return argp_error(state, "there can be %d derived tables", DERIVED_MAX);
    g_autofree char *name = g_strndup(text, length);
    const char *query = text + length + gap + 1;
    flags->derived[flags->derived_count++] = (struct derived_options){
        g_intern_string(name), query + strspn(query, " "), DERIVED_DEFAULTS};
}

static error_t parse_flag(int key, char *text, struct argp_state *state)
{
    struct flags *flags = state->input;
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &flags->selection;
        break;
    case 'c':
        flags->config = text;
        break;
    case KEY_DB:
        flags->db = text;
        break;
    case KEY_SCHEMA:
        flags->schema = text;
        break;
    case KEY_TABLES:
        flags->tables |= option_tables(state, text);
        break;
    case KEY_DERIVE:
        add_derived(flags, text, state);
        break;
    case KEY_PORT:
        flags->port = option_count(state, "--port", text, 0, UINT16_MAX);
        break;
    case KEY_HTTP_PORT:
        flags->http_port = option_count(state, "--http-port", text, 0, UINT16_MAX);
        break;
    case KEY_SHARDS:
        flags->shards = option_count(state, "--shards", text, 1, RDB_SHARDS_MAX);
        break;
    case KEY_MODE:
        flags->mode = option_choice(state, "--mode", text, "sharded|basic");
        break;
    case KEY_CLOCK:
        flags->clock = option_choice(state, "--clock", text, "wall|feed");
        break;
    case KEY_PROTOCOL:
        if (!protocol_named(flags->protocol = text))
            argp_error(state, "--protocol takes " PROTOCOL_NAMES ", not '%s'", text);
        break;
    case KEY_MEMIF:
        flags->memif = text;
        break;
    case KEY_IFACE:
        flags->iface = text;
        break;
    case KEY_GROUP:
        flags->group = option_endpoint(state, "--group", text);
        break;
    case KEY_DRIVER:
        flags->driver = option_choice(state, "--driver", text, "af_packet|af_xdp");
        break;
    case KEY_PRIVATE:
        flags->is_private = true;
        break;
    case ARGP_KEY_END:
        check_feed_flags(flags, state);
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

int main(int argc, char **argv)
{
    static const struct argp_child children[] = {{&selection_argp, 0, "For that feed:", 2}, {0}};
    static const struct argp argp = {
        options, parse_flag, .children = children,
        .doc = "Capture market data, journal it and answer queries. Prints 'ready' and its ports "
               "once it listens; SIGTERM stops it cleanly.\v"
               "Example:\n  tickd --db db --protocol iex --iface eth1 --group 239.255.0.1:10377"};
    struct flags flags = FLAGS_UNSET;
    argp_err_exit_status = EXIT_USAGE;
    argp_parse(&argp, argc, argv, 0, NULL, &flags);
    umask(077);
    log_identify("tickd", !flags.is_private);
    log_set_threshold(flags.is_private ? LOG_LEVEL_WARNING : LOG_LEVEL_INFO);

    struct error err;
    struct config *config = config_load(&flags, &err);
    if (config)
        log_to_journal(config->db);
    bool ok = config && (!flags.is_private || privileges_write_as_owner(config->db, &err)) &&
              supervise(config, &err);
    if (!ok)
        log_error("%s", err.text);
    config_free(config);
    return ok ? EXIT_DONE : EXIT_FAILED;
}
