#include "store/query/builtins.h"

#include <glib.h>
#include <pthread.h>
#include <stdatomic.h>

#include "store/query/parser.h"

/* clang-format off */
#define TABLES(X) \
    X(asof_builtins) \
    X(gap_builtins) \
    X(atomic_builtins) \
    X(cast_builtins) \
    X(clock_builtins) \
    X(command_builtins) \
    X(corrected_builtins) \
    X(database_builtins) \
    X(defined_builtins) \
    X(index_builtins) \
    X(iterator_builtins) \
    X(join_builtins) \
    X(json_builtins) \
    X(list_builtins) \
    X(name_builtins) \
    X(operator_builtins) \
    X(running_builtins) \
    X(search_builtins) \
    X(sort_builtins) \
    X(statistics_builtins) \
    X(string_builtins) \
    X(table_builtins) \
    X(tree_builtins) \
    X(window_builtins) \
    /* One table to a line. */
/* clang-format on */

#define DECLARE(table) extern const struct builtin table[];
TABLES(DECLARE)

struct entry {
    struct value value;
    struct value *_Atomic definition;
};

static GHashTable *by_name, *by_symbol;

static void add_entry(const struct builtin *builtin)
{
    struct entry *entry = g_new0(struct entry, 1);
    entry->value.type = strchr("'/\\", builtin->name[0]) ? VALUE_ITERATOR
                        : builtin_rank(builtin) == 1     ? VALUE_UNARY
                                                         : VALUE_OPERATOR;
    entry->value.count = 1;
    entry->value.builtin = builtin;
    bool is_new = g_hash_table_insert(by_name, (char *)builtin->name, entry);
    assert(is_new);
    g_hash_table_insert(by_symbol, GUINT_TO_POINTER(symbol_of(builtin->name)), entry);
}

static void make_index(void)
{
#define LIST(table) table,
    static const struct builtin *const tables[] = {TABLES(LIST)};
    by_name = g_hash_table_new(g_str_hash, g_str_equal);
    by_symbol = g_hash_table_new(NULL, NULL);
    for (size_t t = 0; t < COUNT_OF(tables); t++)
        for (const struct builtin *builtin = tables[t]; builtin->name; builtin++)
            add_entry(builtin);
}

static void need_index(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_index);
}

struct value *builtin_named(const char *name)
{
    need_index();
    return g_hash_table_lookup(by_name, name);
}

static struct value *named(symbol_id name, bool shadowable)
{
    need_index();
    struct value *value = g_hash_table_lookup(by_symbol, GUINT_TO_POINTER(name));
    if (!value)
        return NULL;
    const struct builtin *builtin = value->builtin;
    bool is_dotted = builtin->name[0] == '.' && builtin->name[1];
    return (is_dotted || builtin->flags & SHADOWABLE) == shadowable ? value : NULL;
}

struct value *keyword_named(symbol_id name)
{
    return named(name, false);
}

struct value *shadowable_named(symbol_id name)
{
    return named(name, true);
}

size_t builtin_rank(const struct builtin *builtin)
{
    return builtin->unary ? 1 : builtin->binary ? 2 : builtin->rank;
}

bool builtin_is_infix(const struct builtin *builtin)
{
    return builtin_rank(builtin) == 2 && !(builtin->flags & PREFIX);
}

struct value *builtin_definition(const struct builtin *builtin)
{
    struct entry *entry = g_hash_table_lookup(by_name, builtin->name);
    struct value *known = atomic_load(&entry->definition);
    if (known)
        return known;
    struct value *made = parse_text(builtin->source, strlen(builtin->source), SYMBOL_NULL)->value;
    if (atomic_compare_exchange_strong(&entry->definition, &known, made))
        value_retain(made);
    return made;
}

struct value *builtin_names(void)
{
    static const char *const syntax[] = {"select", "exec", "update", "delete", "from",
                                         "by",     "if",   "do",     "while",  ".z.s"};
    need_index();
    struct value *names = vector_new(TYPE_SYMBOL, g_hash_table_size(by_name) + COUNT_OF(syntax));
    for (names->count = 0; (size_t)names->count < COUNT_OF(syntax); names->count++)
        names->symbols[names->count] = symbol_of(syntax[names->count]);
    GHashTableIter entries;
    g_hash_table_iter_init(&entries, by_name);
    for (void *name; g_hash_table_iter_next(&entries, &name, NULL);)
        if (g_ascii_isalpha(((char *)name)[*(char *)name == '.']))
            names->symbols[names->count++] = symbol_of(name);
    return names;
}

static bool is_listed(const char *words, const char *name)
{
    size_t length = strlen(name);
    for (const char *word = words; *word; word += strcspn(word, " "), word += *word == ' ')
        if (strcspn(word, " ") == length && memcmp(word, name, length) == 0)
            return true;
    return false;
}

const char *unsupported_reason(const char *name)
{
    static const struct {
        const char *words, *reason;
    } groups[] = {
        {"0: 1: read0 read1 save rsave load rload dsave hcount hdel hsym .Q.dpft .Q.dpfts .Q.en "
         ".Q.ens .Q.chk .Q.fs .Q.fsn .Q.hdpf .Q.par .Q.l",
         "queries cannot reach files"},
        {"system getenv setenv exit", "queries cannot reach the shell or the process"},
        {"hopen hclose .Q.hg .Q.hp .Q.host .Q.addr", "queries cannot reach the network"},
        {"2:", "queries cannot load foreign code"},
        {"show", "a query has no console; return the value instead"},
        {".u.endofday", "end the day with 'tickctl eod'"},
        {"view", "there are no views; use a function"},
        {".z.ts .z.pg .z.ps .z.po .z.pc .z.ph .z.pp .z.pw .z.ws .z.wo .z.wc .z.pi .z.vs .z.exit",
         "there are no timers or event handlers"},
    };
    for (size_t i = 0; i < COUNT_OF(groups); i++)
        if (is_listed(groups[i].words, name))
            return groups[i].reason;
    if (name[0] == '.' && name[1] && strchr("Qzhjqom", name[1]) && name[2] == '.')
        return "docs/queries.md lists what there is of that namespace";
    return NULL;
}
