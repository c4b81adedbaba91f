/* store/query/suggest.c - the error for a name that nothing has, with the nearest that something
 * does. */
#include "store/query/builtins.h"
#include "store/query/lists.h"
#include "store/query/parser.h"
#include "store/query/run.h"

#define NEAR_NAME_MAX 64

/* Edits and swaps of neighbours, ignoring case. */
static size_t distance(const char *a, const char *b)
{
    size_t m = strlen(a), n = strlen(b);
    if (m >= NEAR_NAME_MAX || n >= NEAR_NAME_MAX)
        return SIZE_MAX;
    uint8_t cost[NEAR_NAME_MAX][NEAR_NAME_MAX];
    for (size_t i = 0; i <= m; i++)
        for (size_t j = 0; j <= n; j++) {
            if (!i || !j) {
                cost[i][j] = i + j;
                continue;
            }
            int best =
                cost[i - 1][j - 1] + (g_ascii_tolower(a[i - 1]) != g_ascii_tolower(b[j - 1]));
            best = MIN(best, MIN(cost[i - 1][j], cost[i][j - 1]) + 1);
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                best = MIN(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = best;
        }
    return cost[m][n];
}

static const char *nearest(const char *name, const struct value *candidates)
{
    const char *best = NULL;
    size_t least = (strlen(name) + 2) / 4 + 1;
    for (int64_t i = 0; i < candidates->count; i++) {
        const char *candidate = symbol_text(candidates->symbols[i]);
        size_t found = strcmp(name, candidate) == 0 ? SIZE_MAX : distance(name, candidate);
        if (!best && found >= least && strlen(name) > 2 &&
            g_ascii_strncasecmp(name, candidate, strlen(name)) == 0 && candidate[strlen(name)])
            best = candidate; /* Failing all else, a name that starts this way. */
        if (found < least) {
            least = found;
            best = candidate;
        }
    }
    return best;
}

static _Noreturn void raise_unknown(const char *name, const char *kinds, const struct value *near)
{
    const char *guess = nearest(name, near);
    if (guess)
        raise_error(name, "no %s has this name; did you mean %s?", kinds, guess);
    if (strspn(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ") > 0 &&
        !strpbrk(name, "abcdefghijklmnopqrstuvwxyz"))
        raise_error(name, "no %s has this name; the symbol is written `%s", kinds, name);
    raise_error(name, "no %s has this name", kinds);
}

void raise_unknown_column(symbol_id name, const struct value *names)
{
    raise_unknown(symbol_text(name), "column", names);
}

void raise_unknown_name(const struct scope *scope, symbol_id name)
{
    const char *text = symbol_text(name), *reason = unsupported_reason(text);
    if (reason)
        raise_error("nyi", "%s is not supported: %s", text, reason);
    struct value *near = vector_new(TYPE_SYMBOL, 0), *function = scope->frame->function;
    for (const struct scope *inner = scope; inner; inner = inner->outer)
        near = inner->column_names ? join(near, inner->column_names) : near;
    const char *kinds = near->count ? "column or variable" : "table, function or variable";
    if (function) {
        const struct lambda *lambda = function->data;
        near = join(near, vector_from(TYPE_SYMBOL, lambda->locals, lambda->local_count));
    }
    raise_unknown(text, kinds, join(near, global_names()));
}
