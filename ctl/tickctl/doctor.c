/* ctl/tickctl/doctor.c - tickctl doctor: a config against the host, with a fix for each finding. */
#include "ctl/doctor/doctor.h"
#include "base/json_values.h"
#include "ctl/status.h"
#include "ctl/tickctl/command.h"
#include "ctl/tickctl/plant_config.h"
#include "ctl/tickctl/report.h"

enum { KEY_DB = 0x100, KEY_JSON, KEY_ROOT };

struct arguments {
    const char *config, *db, *root;
    bool json;
};

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    struct arguments *arguments = state->input;
    if (key == 'c')
        arguments->config = text;
    else if (key == KEY_DB)
        arguments->db = text;
    else if (key == KEY_ROOT)
        arguments->root = text;
    else if (key == KEY_JSON)
        arguments->json = true;
    else if (key != ARGP_KEY_END)
        return ARGP_ERR_UNKNOWN;
    else if (!arguments->config && !arguments->db)
        argp_error(state, "give the config with -c, or the plant's directory with --db");
    return 0;
}

static json_t *list_findings(const struct arguments *arguments)
{
    struct error err;
    struct config *config = plant_config_load(arguments->config, arguments->db, &err);
    if (!config)
        return json_pack("[{ss ss so ss}]", "check", "config", "verdict", "fail", "text",
                         json_of_text(err.text), "fix", "correct the config, and run this again");
    json_auto_t *status = status_fetch(config->db, STATUS_NO_TRENDS, &err);
    g_autofree char *root = g_canonicalize_filename(arguments->root ?: "/", NULL);
    struct timex clock = {0};
    bool is_this_host = !root[1];
    json_t *findings = examine(
        &(struct examination){is_this_host ? "" : root, config, status,
                              .clock = is_this_host && adjtimex(&clock) >= 0 ? &clock : NULL});
    g_autofree char *text =
        config->flags.config ? g_strdup_printf("%s is sound", config->flags.config)
        : status             ? g_strdup("the plant runs on flags alone")
                             : g_strdup("none was given with -c, so the defaults are checked");
    json_array_insert_new(
        findings, 0,
        json_pack("{ss ss so}", "check", "config", "verdict", "ok", "text", json_of_text(text)));
    config_free(config);
    return findings;
}

static size_t count_of(const json_t *findings, const char *verdict)
{
    size_t count = 0;
    for (size_t f = 0; f < json_array_size(findings); f++)
        count += !strcmp(report_text(json_array_get(findings, f), "verdict").text, verdict);
    return count;
}

static void print_findings(const json_t *findings)
{
    for (size_t f = 0; f < json_array_size(findings); f++) {
        const json_t *finding = json_array_get(findings, f);
        printf("%-4s  %-9s  %s\n", report_text(finding, "verdict").text,
               report_text(finding, "check").text, report_text(finding, "text").text);
        if (json_object_get(finding, "fix"))
            printf("%17sfix: %s\n", "", report_text(finding, "fix").text);
    }
    printf("%zu failed, %zu warned\n", count_of(findings, "fail"), count_of(findings, "warn"));
}

int command_doctor(int argc, char **argv)
{
    static const struct argp_option options[] = {
        {"config", 'c', "FILE", 0, "The config (default: the running plant's)", 0},
        {"db", KEY_DB, "DIR", 0, "The plant's directory (default: the config's)", 0},
        {"root", KEY_ROOT, "DIR", 0, "Read /sys, /proc, /dev and /etc from a copy under DIR", 0},
        {"json", KEY_JSON, NULL, 0, "Report as JSON", 0},
        {0}};
    static const struct argp argp = {
        options, parse_option,
        .doc =
            "Check a config against this host: hugepages, IOMMU, drivers, NUMA placement, cores, "
            "clock, limits and hours of disk left. It changes nothing, gives a fix for each "
            "finding, and fails if the plant would not start or would lose data.\v"
            "Example:\n  tickctl doctor -c /etc/tickd/main.yaml --db /var/lib/tickd/main"};
    struct arguments arguments = {0};
    argp_parse(&argp, argc, argv, 0, NULL, &arguments);

    json_auto_t *findings = list_findings(&arguments);
    bool failed = count_of(findings, "fail");
    if (arguments.json)
        command_print_json(json_pack("{sb sO}", "ok", !failed, "findings", findings));
    else
        print_findings(findings);
    return failed ? EXIT_FAILED : EXIT_DONE;
}
