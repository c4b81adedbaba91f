#include "tp/derived/declare.h"

#include <glib.h>

#include "base/log.h"
#include "store/query/builtins.h"
#include "store/query/derived/expression.h"
#include "store/query/lists.h"
#include "tp/ledger/gaps.h"

enum progress { NOT_BEGUN, BEGUN, DECLARED };

struct declaration {
    struct plant *plant;
    const struct derived_options *tables;
    size_t count, culprit;
    struct schema *schema;                           /* The plant's, with those declared so far, */
    struct plant_derived derived[SCHEMA_TABLES_MAX]; /* and likewise. */
    enum progress progress[DERIVED_MAX];
    size_t path[DERIVED_MAX];
};

static int64_t common_divisor(int64_t a, int64_t b)
{
    return b ? common_divisor(b, a % b) : llabs(a);
}

/* A zone's offsets are those of its winter and its summer. */
static int64_t day_grain(const struct calendar *calendar)
{
    int64_t grain = NS_PER_DAY;
    struct trading_day day;
    for (int32_t month = 1; month <= 12; month += 6)
        if (calendar_day_of(calendar, date_from_civil((struct civil_date){2026, month, 15}), &day))
            grain = common_divisor(grain, day.begin);
    return grain;
}

static void check_fit(const struct table_def *stored, const struct table_def *wanted)
{
    bool keeps_key = !table_gains_key(stored, wanted);
    for (size_t c = 0; c < MAX(stored->column_count, wanted->column_count) * 2; c++) {
        const struct table_def *one = c % 2 ? stored : wanted, *other = c % 2 ? wanted : stored;
        if (c / 2 >= one->column_count)
            continue;
        const struct column_def *column = &one->columns[c / 2];
        int match = table_find_column(other, column->name);
        if (keeps_key && column->is_key != (match >= 0 && other->columns[match].is_key))
            refuse("it is stored with another key, which differs at %s; give it another name",
                   column->name);
        if (match >= 0 && column->type != other->columns[match].type)
            refuse("its column %s is stored with another type; rename the column or the table",
                   column->name);
    }
}

static struct plan *plan_within(const struct schema *schema, const struct plant_derived *derived,
                                const struct calendar *calendar,
                                const struct derived_options *table)
{
    symbol_id start_keys[SCHEMA_TABLES_MAX];
    for (size_t t = 0; t < schema->table_count; t++)
        start_keys[t] = symbol_of(derived[t].bar_key ?: "");
    struct plan *plan =
        plan_new(table->name, table->query, schema, start_keys, day_grain(calendar));
    int number = schema_find_table(schema, table->name);
    if (number >= 0)
        check_fit(&schema->tables[number], &plan->def);
    return plan;
}

struct plan *derived_plan(const struct plant *plant, const struct derived_options *table)
{
    return plan_within(plant->schema, plant->derived, plant->calendar, table);
}

static void check_name(const struct declaration *job, size_t t)
{
    const char *name = job->tables[t].name;
    if (!g_ascii_isalpha(name[0]) || strlen(name) > SCHEMA_NAME_MAX ||
        name[strspn(name, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_")])
        refuse("a table's name is a letter, and then letters, digits and _");
    if (!strcmp(name, GAPS_TABLE) ||
        find(builtin_names(), enlist(atom_symbol(symbol_of(name))))->longs[0] <
            builtin_names()->count)
        refuse("queries use that name already; choose another");
    if (!g_utf8_validate(job->tables[t].query, -1, NULL))
        refuse("its query is not UTF-8");
    for (size_t other = 0; other < t; other++)
        if (strcmp(job->tables[other].name, name) == 0)
            refuse("two derived tables have that name; rename one");
    int number = schema_find_table(job->plant->schema, name);
    if (number >= 0 && !job->plant->derived[number].query)
        refuse("the schema has a table of that name, which is not derived; choose another");
}

static _Noreturn void refuse_cycle(const struct declaration *job, size_t depth, size_t t)
{
    char path[512] = "";
    size_t first = 0;
    while (job->path[first] != t)
        first++;
    for (; first < depth; first++) {
        g_strlcat(path, job->tables[job->path[first]].name, sizeof path);
        g_strlcat(path, " reads ", sizeof path);
    }
    refuse("it is in a cycle: %s%s", path, job->tables[t].name);
}

static void declare(struct declaration *job, size_t t, size_t depth)
{
    const struct derived_options *table = &job->tables[t];
    job->culprit = t;
    if (job->progress[t] == BEGUN)
        refuse_cycle(job, depth, t);
    if (job->progress[t] == DECLARED)
        return;
    job->progress[t] = BEGUN;
    job->path[depth] = t;
    const struct value *sources = plan_sources(table->query);
    for (int64_t s = 0; s < sources->count; s++)
        for (size_t other = 0; other < job->count; other++)
            if (symbol_of(job->tables[other].name) == sources->symbols[s])
                declare(job, other, depth + 1);
    job->culprit = t;
    struct plan *plan = plan_within(job->schema, job->derived, job->plant->calendar, table);
    int number = schema_find_table(job->schema, table->name);
    const char *before = number < 0 ? NULL : job->plant->derived[number].query;
    bool is_placed = plan->kind == PLAN_RUNNING || plan->def.columns[COLUMN_TIME].is_key;
    if (before && strcmp(before, table->query) != 0 && !is_placed)
        refuse("its query was \"%.300s\", and with no time in a key its rows cannot be replaced; "
               "keep to that, or give it another name",
               before);
    bool is_new = !before || strcmp(before, table->query) != 0 ||
                  table_gains_key(&job->schema->tables[number], &plan->def);
    struct error err;
    /* By way of its text, as the plant will have to read that back. */
    char *text = schema_format(&(struct schema){1, 1, &plan->def});
    struct schema *wanted = schema_parse(text, "its table", &err);
    struct schema *next = wanted ? schema_extend(job->schema, wanted, &err) : NULL;
    schema_free(wanted);
    g_free(text);
    if (!next)
        refuse("%s", err.text);
    schema_free(job->schema);
    job->schema = next;
    struct plant_derived *known = &job->derived[schema_find_table(next, table->name)];
    *known = (struct plant_derived){g_intern_string(table->query), known->edition + is_new, true,
                                    plan->start_key ? g_intern_string(symbol_text(plan->start_key))
                                                    : NULL};
    job->progress[t] = DECLARED;
}

static void declare_all(void *context)
{
    struct declaration *job = context;
    for (job->culprit = 0; job->culprit < job->count; job->culprit++)
        check_name(job, job->culprit);
    for (size_t t = 0; t < job->count; t++)
        declare(job, t, 0);
}

struct schema *derived_declare(struct plant *plant, const struct derived_options *tables,
                               size_t count, size_t *culprit, struct error *err)
{
    struct declaration job = {plant, tables, count,
                              .schema = schema_extend(plant->schema, &(struct schema){0}, err)};
    if (!job.schema)
        return NULL;
    for (size_t t = 0; t < plant->schema->table_count; t++) {
        job.derived[t] = plant->derived[t];
        job.derived[t].is_kept = false;
    }
    struct session *session = session_new(&(struct session_options){0});
    struct query_error error;
    bool ok = session_run(session, declare_all, &job, &error);
    session_free(session);
    if (!ok) {
        *culprit = job.culprit;
        schema_free(job.schema);
        return error_set(err, "cannot derive %s: %s", tables[job.culprit].name, error.text), NULL;
    }
    for (size_t t = 0; t < plant->schema->table_count; t++) {
        const char *name = plant->schema->tables[t].name;
        if (job.derived[t].edition != plant->derived[t].edition)
            log_info("%s has another query or key, so all its dates will be revised", name);
        if (plant->derived[t].is_kept && !job.derived[t].is_kept)
            log_warning("%s is no longer kept up, as neither the config nor --derive names it",
                        name);
    }
    memcpy(plant->derived, job.derived, sizeof job.derived);
    return job.schema;
}
