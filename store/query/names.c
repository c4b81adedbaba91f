/* store/query/names.c - what a global name stands for: a variable, a function of the library or the
 * host, a stored table or a namespace. */
#include <unistd.h>

#include "store/query/builtins.h"
#include "store/query/index.h"
#include "store/query/lists.h"
#include "store/query/run.h"

static void variable_free(void *variable)
{
    value_release(((struct variable *)variable)->value);
    g_free(variable);
}

GHashTable *variables_new(void)
{
    return g_hash_table_new_full(NULL, NULL, NULL, variable_free);
}

static struct variable *variable_in(GHashTable *variables, symbol_id name)
{
    return variables ? g_hash_table_lookup(variables, GUINT_TO_POINTER(name)) : NULL;
}

static struct value *call_host(const struct builtin *self, struct value **arguments, size_t count)
{
    (void)count;
    const struct session_options *options = &evaluation.run->session->options;
    need_own_thread(self->name);
    for (size_t i = 0; i < options->function_count; i++)
        if (strcmp(options->functions[i].name, self->name) == 0)
            return options->functions[i].call(options->host, arguments);
    raise_error("access", "%s cannot be called here", self->name);
}

/* Values may outlive a session, so each name gets one description for the life of the process. */
static struct value *host_function_named(const char *name)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static GHashTable *described;
    const struct session_options *options = &evaluation.run->session->options;
    for (size_t i = 0; i < options->function_count; i++) {
        if (strcmp(options->functions[i].name, name) != 0)
            continue;
        bool is_variable = options->functions[i].rank == HOST_VARIABLE;
        pthread_mutex_lock(&lock);
        described = described ? described : g_hash_table_new(g_str_hash, g_str_equal);
        struct builtin *builtin = g_hash_table_lookup(described, name);
        if (!builtin) {
            builtin = g_new(struct builtin, 1);
            *builtin =
                (struct builtin){name, .call = call_host, .flags = PREFIX,
                                 .rank = is_variable ? 1 : MAX(options->functions[i].rank, 1)};
            g_hash_table_insert(described, (char *)name, builtin);
        }
        pthread_mutex_unlock(&lock);
        struct value *value =
            value_wrap(builtin->rank == 1 ? VALUE_UNARY : VALUE_OPERATOR, builtin, NULL);
        return is_variable ? apply1(value, &generic_null) : value;
    }
    return NULL;
}

static struct value *variable_names(void)
{
    GHashTable *tables[] = {evaluation.run->session->variables, evaluation.run->library};
    size_t count = g_hash_table_size(tables[0]) + (tables[1] ? g_hash_table_size(tables[1]) : 0);
    struct value *names = vector_new(TYPE_SYMBOL, count);
    for (size_t t = 0, at = 0; t < 2 && tables[t]; t++) {
        GHashTableIter each;
        g_hash_table_iter_init(&each, tables[t]);
        for (void *name; g_hash_table_iter_next(&each, &name, NULL);)
            names->symbols[at++] = GPOINTER_TO_UINT(name);
    }
    return names;
}

/* The part of a name that lies directly in the namespace, or NULL. The root is `. */
static const char *member_name(const char *name, const char *space)
{
    size_t length = strlen(space);
    if (length == 1)
        return name[0] == '.' ? NULL : name;
    bool is_inside = strncmp(name, space, length) == 0 && name[length] == '.';
    return is_inside && !strchr(name + length + 1, '.') ? name + length + 1 : NULL;
}

static struct value *variable_named(symbol_id name)
{
    struct variable *variable = variable_in(evaluation.run->session->variables, name);
    if (!variable)
        variable = variable_in(evaluation.run->library, name);
    return variable ? pool_adopt(value_retain(variable->value)) : NULL;
}

/* .a.d.k is the key k of .a.d, if that variable is a dictionary. */
struct entry {
    struct value *dict, *key; /* Both NULL if it is not. */
    symbol_id variable;
};

static struct entry entry_named(symbol_id name)
{
    const char *text = symbol_text(name), *dot = text[0] == '.' ? strrchr(text + 1, '.') : NULL;
    symbol_id variable = dot ? symbol_from(text, dot - text) : SYMBOL_NULL;
    struct value *dict = dot ? variable_named(variable) : NULL;
    if (!dict || dict->type != VALUE_DICT || (dict->keys->type != TYPE_SYMBOL && dict->count) ||
        is_keyed_table(dict))
        return (struct entry){0};
    return (struct entry){dict, atom_symbol(symbol_from(dot + 1, strlen(dot + 1))), variable};
}

static struct value *variable_value(symbol_id name)
{
    struct value *value = variable_named(name);
    struct entry entry = value ? (struct entry){0} : entry_named(name);
    if (!entry.dict)
        return value;
    int64_t place = find_any(entry.dict->keys, entry.key)->longs[0];
    if (place == entry.dict->count)
        return NULL;
    /* Others may share the dictionary, so the item must not seem free to change where it lies. */
    return pool_adopt(value_retain(value_item(entry.dict->values, place)));
}

/* Of sorted names that share their first `skip` characters. What follows a dot nests. */
static struct value *namespace_of(const symbol_id *names, int64_t count, size_t skip,
                                  struct value *(*value_of)(symbol_id name))
{
    statement_check();
    struct value *keys = vector_new(TYPE_SYMBOL, count), *values = list_new(count);
    int64_t used = 0;
    for (int64_t i = 0, end; i < count; i = end) {
        const char *member = symbol_text(names[i]) + skip;
        size_t length = strcspn(member, ".");
        for (end = i + 1; member[length] && end < count &&
                          strncmp(symbol_text(names[end]) + skip, member, length + 1) == 0;)
            end++;
        keys->symbols[used] = symbol_from(member, length);
        list_set(values, used++,
                 member[length] ? namespace_of(names + i, end - i, skip + length + 1, value_of)
                                : value_of(names[i]));
    }
    return dict_new(value_slice(keys, 0, used), list_collapse(value_slice(values, 0, used)));
}

/* `. is the root, and ` holds the namespaces. */
static struct value *namespace_named(const char *space)
{
    bool is_built_in = strcmp(space, ".Q") == 0; /* Tools look there for what they can use. */
    bool is_root = strcmp(space, ".") == 0;
    struct value *all = is_built_in ? builtin_names() : variable_names();
    size_t length = strlen(space);
    int64_t count = 0;
    for (int64_t i = 0; i < all->count; i++) {
        const char *name = symbol_text(all->symbols[i]);
        if (is_root ? name[0] != '.' : strncmp(name, space, length) == 0 && name[length] == '.')
            all->symbols[count++] = all->symbols[i];
    }
    if (!count && length > 1)
        return NULL;
    all = call1("asc", call1("distinct", value_slice(all, 0, count)));
    return namespace_of(all->symbols, all->count, is_root ? 0 : length + 1,
                        is_built_in ? shadowable_named : variable_named);
}

symbol_id qualified_name(symbol_id name, symbol_id context)
{
    if (context == SYMBOL_NULL || symbol_text(name)[0] == '.')
        return name;
    size_t length = symbol_length(context) + 1 + symbol_length(name);
    char *text = scratch_new(length + 1, 1);
    g_snprintf(text, length + 1, "%s.%s", symbol_text(context), symbol_text(name));
    return symbol_from(text, length);
}

static void refuse_path(symbol_id name)
{
    if (symbol_text(name)[0] == ':')
        raise_error("nyi", "`%s is a file or a host, which queries cannot reach",
                    symbol_text(name));
}

struct value *global_find(symbol_id name, symbol_id context)
{
    struct value *value = context ? variable_value(qualified_name(name, context)) : NULL;
    if (value || (value = variable_value(name)))
        return stored_attach(value);
    const char *text = symbol_text(name);
    refuse_path(name);
    if ((value = host_function_named(text)) || (value = query_stored(text)))
        return value;
    if ((value = shadowable_named(name)))
        return value->builtin->flags & NILADIC ? apply1(value, &generic_null) : value;
    if (strcmp(text, ".") == 0)
        return join(stored_by_name(), namespace_named(text));
    if (text[0] == '.' || !text[0])
        return strcmp(text, ".z.s") == 0 ? NULL : namespace_named(text);
    bool is_partition = strcmp(text, "date") == 0 || strcmp(text, "month") == 0;
    return is_partition ? stored_partitions(text) : keyword_named(name);
}

struct value *global_get(symbol_id name)
{
    struct value *value = global_find(name, evaluation.run->session->context);
    if (!value)
        raise_unknown_name(global_scope(), name);
    return value;
}

struct value *resolve_table(struct value *table)
{
    if (table->type != -TYPE_SYMBOL)
        return table;
    struct value *named = global_get(table->symbols[0]);
    if (named->type == -TYPE_SYMBOL)
        raise_error("type", "%s is a symbol, not a table", symbol_text(table->symbols[0]));
    return named;
}

void need_own_thread(const char *what)
{
    if (evaluation.task)
        raise_error("noupdate", "%s cannot be used here, as this runs on several threads", what);
}

void session_set(struct session *session, const char *name, struct value *value)
{
    struct variable *variable = variable_in(session->variables, symbol_of(name));
    if (!variable) {
        variable = g_new0(struct variable, 1);
        g_hash_table_insert(session->variables, GUINT_TO_POINTER(symbol_of(name)), variable);
    }
    value_retain(value);
    value_release(variable->value);
    variable->value = value;
    variable->is_changed = session->any_changed = true;
}

void global_set(symbol_id name, struct value *value)
{
    const char *text = symbol_text(name);
    need_own_thread("a global assignment");
    refuse_path(name);
    if (keyword_named(name) || !g_ascii_isalpha(text[text[0] == '.']))
        raise_error("assign", "`%s cannot be the name of a variable", text);
    if (g_str_has_prefix(text, ".z."))
        raise_error("nyi", "%s cannot be set: %s", text, unsupported_reason(".z.ts"));
    struct entry entry = entry_named(name);
    if (entry.dict && !variable_named(name)) {
        global_set(entry.variable,
                   dict_upsert(entry.dict, enlist(entry.key), enlist(stored_detach(value))));
        return;
    }
    struct session *session = evaluation.run->session;
    if (g_hash_table_size(session->variables) >= VARIABLES_MAX &&
        !variable_in(session->variables, name))
        raise_error("limit", "a session may have %d variables", VARIABLES_MAX);
    session_set(session, text, stored_detach(value));
}

struct value *global_to_change(symbol_id name)
{
    need_own_thread("a global assignment");
    refuse_path(name);
    struct variable *variable = variable_in(evaluation.run->session->variables, name);
    struct value *value = variable ? variable->value : variable_value(name);
    if (!value && query_stored(symbol_text(name)))
        raise_error("noupdate",
                    "%s is stored, and queries never change stored rows; work on a "
                    "copy, or publish with .u.upd",
                    symbol_text(name));
    return value ? stored_attach(value) : NULL;
}

void globals_delete(symbol_id space, const struct value *names)
{
    need_own_thread("delete");
    struct value *all = variable_names();
    for (int64_t i = 0; i < all->count; i++) {
        const char *member = member_name(symbol_text(all->symbols[i]), symbol_text(space));
        bool is_meant = member && !names->count;
        statement_check();
        for (int64_t n = 0; member && n < names->count; n++)
            is_meant |= names->symbols[n] == symbol_of(member);
        if (is_meant)
            g_hash_table_remove(evaluation.run->session->variables,
                                GUINT_TO_POINTER(all->symbols[i]));
    }
    evaluation.run->session->any_changed = true;
}

struct value *global_names(void)
{
    const struct session_options *options = &evaluation.run->session->options;
    struct value *hosts = vector_new(TYPE_SYMBOL, options->function_count);
    for (size_t i = 0; i < options->function_count; i++)
        hosts->symbols[i] = symbol_of(options->functions[i].name);
    return join_all((struct value *[]){variable_names(), stored_names(), hosts, builtin_names()},
                    4);
}

static struct value *tables(struct value *space)
{
    const char *text =
        space->type == -TYPE_SYMBOL && space->symbols[0] ? symbol_text(space->symbols[0]) : ".";
    struct value *names = text[1] ? vector_new(TYPE_SYMBOL, 0) : stored_names();
    struct value *members = namespace_named(text);
    for (int64_t i = 0; members && i < members->count; i++) {
        struct value *value = stored_attach(value_item(members->values, i));
        if (value->type == VALUE_TABLE || value->type == VALUE_STORED || is_keyed_table(value))
            names = join(names, value_item(members->keys, i));
    }
    return call1("asc", call1("distinct", names));
}

static struct value *set(struct value *name, struct value *value)
{
    if (name->type != -TYPE_SYMBOL)
        raise_error("type", "set needs a name as a symbol, not a %s", value_kind(name));
    global_set(qualified_name(name->symbols[0], evaluation.run->session->context), value);
    return name;
}

static struct value *user(struct value *unused)
{
    (void)unused;
    const char *name = evaluation.run->session->options.user;
    return atom_symbol(symbol_of(name ? name : ""));
}

/* Memory is freed as it goes, so all three sizes are that of the connection's variables. */
static struct value *memory_use(struct value *unused)
{
    (void)unused;
    const struct session *session = evaluation.run->session;
    int64_t used = session->variables_size,
            physical = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    int64_t sizes[] = {used,      used,     used,           session->options.memory_limit,
                       NULL_LONG, physical, symbol_count(), NULL_LONG};
    return dict_new(query_value("`used`heap`peak`wmax`mmap`mphy`syms`symw"),
                    vector_from(TYPE_LONG, sizes, COUNT_OF(sizes)));
}

BUILTINS(name_builtins) = {
    {".Q.w", .unary = memory_use},
    {".z.u", .unary = user, .flags = NILADIC},
    {"set", .binary = set, .flags = TAKES_STORED},
    {"tables", .unary = tables},
    {0},
};
