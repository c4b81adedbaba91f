/* ctl/tickctl/main.c - finds the command and runs it. */
#include <stdio.h>

#include "base/log.h"
#include "ctl/tickctl/command.h"

const char *argp_program_version = "tickctl " TICKD_VERSION;

#define COMMAND_ENTRY(NAME, SUMMARY) {#NAME, SUMMARY, command_##NAME},
static const struct command {
    const char *name, *summary;
    int (*run)(int argc, char **argv);
} commands[] = {COMMANDS(COMMAND_ENTRY){0}};

static void print_usage(FILE *out)
{
    fputs("Usage: tickctl COMMAND [OPTION...]\n\n", out);
    for (const struct command *command = commands; command->name; command++)
        fprintf(out, "  %-10s %s\n", command->name, command->summary);
    fputs("\n'tickctl COMMAND --help' describes one. Example: tickctl demo\n", out);
}

static int run(int argc, char **argv)
{
    if (argc == 3 && strcmp(argv[1], "help") == 0) {
        argv[1] = argv[2];
        argv[2] = "--help";
    }
    const char *word = argc > 1 ? argv[1] : "";
    for (const struct command *command = commands; command->name; command++) {
        if (strcmp(word, command->name) != 0)
            continue;
        static char name[32];
        snprintf(name, sizeof name, "tickctl %s", command->name);
        log_identify(name, false);
        argv[1] = name;
        return command->run(argc - 1, argv + 1);
    }
    if (strcmp(word, "--version") == 0) {
        puts(argp_program_version);
        return EXIT_DONE;
    }
    if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0) {
        print_usage(stdout);
        return EXIT_DONE;
    }
    if (argc > 1)
        log_error("there is no command '%s'", word);
    print_usage(stderr);
    return EXIT_USAGE;
}

int main(int argc, char **argv)
{
    log_identify("tickctl", false);
    argp_err_exit_status = EXIT_USAGE;
    int status = run(argc, argv);
    if (fflush(stdout) == 0 && !ferror(stdout))
        return status;
    log_error("cannot write the output");
    return EXIT_FAILED;
}
