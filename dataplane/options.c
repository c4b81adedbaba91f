#include "dataplane/options.h"

static size_t find_core(const int *cores, size_t count, int core)
{
    size_t r = 0;
    while (r < count && cores[r] != core)
        r++;
    return r;
}

size_t receiver_cores(const struct capture_options *options, int cores[RECEIVERS_MAX])
{
    size_t count = 0;
    cores[0] = CORE_SHARED;
    for (size_t f = 0; f < options->feed_count && count < RECEIVERS_MAX; f++)
        if (find_core(cores, count, options->feeds[f].core) == count)
            cores[count++] = options->feeds[f].core;
    return MAX(count, 1);
}

size_t receiver_of_feed(const struct capture_options *options, const char *name)
{
    int cores[RECEIVERS_MAX];
    size_t count = receiver_cores(options, cores);
    for (size_t f = 0; f < options->feed_count; f++)
        if (strcmp(options->feeds[f].name, name) == 0)
            return find_core(cores, count, options->feeds[f].core);
    return 0;
}
