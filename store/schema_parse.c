/* store/schema_parse.c - reads the table declarations of a sym.q, in the spellings that people use:
 *
 *     trade:([]time:`timespan$();sym:`g#`symbol$();price:"f"$();size:0#0i;note:())
 *     quote:update `g#sym from flip `time`sym`bid!"nsf"$\:()
 *     bar:`sym`time xkey ([]time:`timespan$();sym:`$();levels:0#enlist `float$())
 *     odd:even:0#trade
 *     @[`odd;`sym;`g#]
 *
 * It runs no q, so anything else is an error rather than a table that is silently missing. */
#include "store/schema.h"

#include <glib.h>
#include <stdarg.h>
#include <stdio.h>

struct parser {
    const char *origin, *text, *at;
    struct error *err;
    struct schema *schema; /* So far. */
};

typedef char name_buffer[SCHEMA_NAME_MAX + 1];

PRINTF(2, 3) static void complain(struct parser *p, const char *format, ...)
{
    int line = 1;
    for (const char *c = p->text; c < p->at; c++)
        line += *c == '\n';
    va_list args;
    va_start(args, format);
    g_autofree char *cause = g_strdup_vprintf(format, args);
    va_end(args);
    error_set(p->err, "%s:%d: %s", p->origin, line, cause);
}
#define fail(...) (complain(__VA_ARGS__), false)

/* Blanks q's comments, keeping line numbers: from a slash that begins a word, between lines that
 * hold only / and \, and after a lone \. */
static void blank_comments(char *text)
{
    enum { CODE, BLOCK, ENDED } state = CODE;
    for (char *line = text, *end; *line; line = end + (*end != 0)) {
        end = strchrnul(line, '\n');
        bool alone = line < end && line + 1 + strspn(line + 1, " \t\r") == end;
        char *from = line;
        if (alone && *line == '/' && state == CODE)
            state = BLOCK;
        else if (alone && *line == '\\')
            state = state == BLOCK ? CODE : ENDED;
        else if (state == CODE)
            while (from < end && !(*from == '/' && (from == line || g_ascii_isspace(from[-1]))))
                from++;
        memset(from, ' ', end - from);
    }
}

static const char *next_token(const struct parser *p)
{
    return p->at + strspn(p->at, " \t\r\n");
}

static bool accept(struct parser *p, const char *token)
{
    if (!g_str_has_prefix(next_token(p), token))
        return false;
    p->at = next_token(p) + strlen(token);
    return true;
}

static bool unexpected(struct parser *p, const char *wanted)
{
    if (!*next_token(p))
        return fail(p, "expected %s, but the file ends", wanted);
    p->at = next_token(p);
    return fail(p, "expected %s before '%.*s'", wanted, (int)MIN(strcspn(p->at, "\r\n"), 30),
                p->at);
}

static bool expect(struct parser *p, const char *token)
{
    return accept(p, token) || unexpected(p, token);
}

/* May be empty. */
static bool read_word(struct parser *p, name_buffer word)
{
    size_t length = 0;
    while (g_ascii_isalnum(p->at[length]) || p->at[length] == '_')
        length++;
    if (length > SCHEMA_NAME_MAX)
        return fail(p, "a name is longer than %d characters", SCHEMA_NAME_MAX);
    memcpy(word, p->at, length);
    word[length] = 0;
    p->at += length;
    return true;
}

static bool read_name(struct parser *p, name_buffer name, const char *wanted)
{
    if (!g_ascii_isalpha(*next_token(p)))
        return unexpected(p, wanted);
    p->at = next_token(p);
    return read_word(p, name);
}

static char read_attribute(struct parser *p)
{
    const char *at = next_token(p);
    if (at[0] != '`' || !at[1] || !strchr("supg", at[1]) || at[2] != '#')
        return 0;
    p->at = at + 3;
    return at[1];
}

static bool type_of_name(struct parser *p, const char *name, enum type *type)
{
    *type = *name && strcmp(name, "sym") != 0 ? type_from_name(name) : TYPE_SYMBOL;
    if (strcmp(name, "string") == 0)
        return fail(p, "`string is not a type; declare a column of strings as ()");
    return *type || fail(p,
                         "`%s is not a type; use boolean, guid, byte, short, int, long, real, "
                         "float, char, symbol, timestamp, month, date, datetime, timespan, "
                         "minute, second or time",
                         name);
}

static bool type_of_letter(struct parser *p, char letter, struct column_def *column)
{
    column->type = type_from_letter(g_ascii_tolower(letter));
    column->is_list = letter == '*' || letter == ' ';
    return column->type || column->is_list || fail(p, "\"%c\" is not a type letter", letter);
}

/* The atom in `0#atom`. */
static bool read_sample(struct parser *p, enum type *type)
{
    name_buffer word;
    *type = accept(p, "`") ? TYPE_SYMBOL : accept(p, "\"\"") || accept(p, "\" \"") ? TYPE_CHAR : 0;
    if (*type)
        return read_word(p, word);
    if (accept(p, ".z.") && read_word(p, word)) {
        *type = strlen(word) == 1 && strchr("dnptzDNPTZ", *word)
                    ? type_from_letter(g_ascii_tolower(*word))
                    : 0;
        return *type || fail(p, ".z.%s is not a date or a time", word);
    }
    if (!g_ascii_isdigit(*next_token(p)))
        return unexpected(p, "a null or a zero, such as 0Nn or 0f,");
    p->at = next_token(p);
    if (!read_word(p, word))
        return false;
    char last = word[strlen(word) - 1];
    if (g_str_has_prefix(word, "0x"))
        *type = TYPE_BYTE;
    else if (strcmp(word, "0n") == 0 || (g_ascii_isdigit(last) && accept(p, ".")))
        *type = TYPE_FLOAT;
    else
        *type = g_ascii_islower(last) ? type_from_letter(last) : TYPE_LONG;
    p->at += strspn(p->at, "0");
    return *type || fail(p, "%s has no type", word);
}

/* Such as 9h. */
static bool read_type_number(struct parser *p, enum type *type)
{
    char *end;
    guint64 number = g_ascii_strtoull(next_token(p), &end, 10);
    if (*end != 'h' || !number || number >= TYPE_COUNT || !type_info[number].name)
        return unexpected(p, "an empty typed list, such as `float$(),");
    p->at = end + 1;
    *type = number;
    return true;
}

static bool read_simple_type(struct parser *p, struct column_def *column)
{
    name_buffer word;
    bool ok;
    if (accept(p, "`sym$`")) /* Enumerated, as an HDB has it. */
        p->at--;
    if (accept(p, "0#"))
        return read_sample(p, &column->type);
    if (accept(p, "\"\"")) {
        column->type = TYPE_CHAR;
        return true;
    }
    if (accept(p, "`"))
        ok = read_word(p, word) && type_of_name(p, word, &column->type);
    else if (g_ascii_isdigit(*next_token(p)))
        ok = read_type_number(p, &column->type);
    else if (next_token(p)[0] == '"' && next_token(p)[1] && accept(p, "\""))
        ok = type_of_letter(p, *p->at++, column) && expect(p, "\"");
    else
        return unexpected(p, "an empty typed list, such as `float$(),");
    return ok && expect(p, "$") && expect(p, "(") && expect(p, ")");
}

static bool read_type(struct parser *p, struct column_def *column)
{
    column->attribute = read_attribute(p);
    if (accept(p, "(") || accept(p, "0#(")) {
        column->is_list = true;
        return expect(p, ")");
    }
    bool of_lists = accept(p, "0#enlist");
    bool ok = read_simple_type(p, column);
    column->is_list |= of_lists;
    return ok;
}

static bool add_column(struct parser *p, struct table_def *table, struct column_def column)
{
    if (table_find_column(table, column.name) >= 0)
        return fail(p, "%s has two columns named %s; rename one", table->name, column.name);
    if (table->column_count == SCHEMA_COLUMNS_MAX)
        return fail(p, "%s has more than %d columns", table->name, SCHEMA_COLUMNS_MAX);
    table_add_column(table, column);
    return true;
}

static bool read_columns(struct parser *p, struct table_def *table, bool is_key, const char *closer)
{
    while (!accept(p, closer)) {
        name_buffer name;
        struct column_def column = {.name = name, .is_key = is_key};
        if (!read_name(p, name, "a column name") || !expect(p, ":") || !read_type(p, &column) ||
            !add_column(p, table, column))
            return false;
        if (!accept(p, ";") && *next_token(p) != *closer)
            return unexpected(p, is_key ? "; or ]" : "; or )");
    }
    return true;
}

/* "letters", `type`type or (`type;`type). */
static bool read_type_names(struct parser *p, struct table_def *table)
{
    name_buffer name;
    bool letters = accept(p, "\"");
    for (size_t c = 0; c < table->column_count; c++) {
        struct column_def *column = &table->columns[c];
        if (letters && (!*p->at || *p->at == '"'))
            return fail(p, "column %s of %s has no type letter", column->name, table->name);
        if (!letters)
            accept(p, ";");
        if (!(letters
                  ? type_of_letter(p, *p->at++, column)
                  : expect(p, "`") && read_word(p, name) && type_of_name(p, name, &column->type)))
            return false;
    }
    return !letters || *p->at++ == '"' ||
           fail(p, "%s has more type letters than columns", table->name);
}

/* The types, cast each: types$\:(), with brackets round the types or round it all. */
static bool read_casts(struct parser *p, struct table_def *table)
{
    bool is_open = accept(p, "(");
    if (!read_type_names(p, table))
        return false;
    is_open = is_open && !accept(p, ")");
    return expect(p, "$\\:") && expect(p, "(") && expect(p, ")") && (!is_open || expect(p, ")"));
}

/* After `flip`: names!types$\:() or names!(list;list). */
static bool read_flipped(struct parser *p, struct table_def *table)
{
    name_buffer name;
    bool bracketed = accept(p, "(");
    while (accept(p, "`"))
        if (!read_name(p, name, "a column name") ||
            !add_column(p, table, (struct column_def){.name = name}))
            return false;
    if ((bracketed && !expect(p, ")")) || !expect(p, "!"))
        return false;
    const char *cast = strchrnul(p->at, '$');
    if (*next_token(p) != '(' ||
        (g_str_has_prefix(cast, "$\\:") && !memchr(p->at, ':', cast - p->at)))
        return read_casts(p, table);
    for (size_t c = 0; c < table->column_count; c++)
        if (!expect(p, c ? ";" : "(") || !read_type(p, &table->columns[c]))
            return false;
    return expect(p, ")");
}

/* Reads `a`b, or `g#a,`s#b. They name columns that come later, so the first pass has no table. */
static bool read_marks(struct parser *p, struct table_def *table, bool keys)
{
    do {
        name_buffer name;
        char attribute = keys ? 0 : read_attribute(p);
        if (!keys && !attribute)
            return unexpected(p, "an attribute, such as `g#sym,");
        if (!read_name(p, name, "a column name"))
            return false;
        if (!table)
            continue;
        int c = table_find_column(table, name);
        if (c < 0)
            return fail(p, "%s has no column %s", table->name, name);
        table->columns[c].is_key |= keys;
        if (attribute)
            table->columns[c].attribute = attribute;
    } while (accept(p, keys ? "`" : ","));
    return true;
}

/* Moves past the name of a table that is declared already, if one comes next. */
static struct table_def *accept_declared(struct parser *p)
{
    struct parser ahead = *p;
    name_buffer name;
    ahead.at = next_token(p);
    int t = p->schema->tables && read_word(&ahead, name) ? schema_find_table(p->schema, name) : -1;
    if (t < 0 || !p->schema->tables[t].column_count)
        return NULL;
    p->at = ahead.at;
    return &p->schema->tables[t];
}

static void copy_columns(struct table_def *to, const struct table_def *from)
{
    for (size_t c = 0; c < from->column_count; c++)
        table_add_column(to, from->columns[c]);
}

static bool read_table(struct parser *p, struct table_def *table, int depth)
{
    accept(p, "0#");
    const struct table_def *like = accept_declared(p);
    if (like) {
        copy_columns(table, like);
        return true;
    }
    bool keys = depth < 4 && accept(p, "`");
    if (keys || (depth < 4 && accept(p, "update"))) {
        struct parser marks = *p;
        return read_marks(p, NULL, keys) && expect(p, keys ? "xkey" : "from") &&
               read_table(p, table, depth + 1) && read_marks(&marks, table, keys);
    }
    const char *at = next_token(p);
    if (depth < 4 && g_ascii_isdigit(at[0]) && at[1] == '!') {
        p->at = at + 2;
        bool ok = read_table(p, table, depth + 1);
        for (size_t c = 0; c < table->column_count; c++)
            table->columns[c].is_key = c < (size_t)(at[0] - '0');
        return ok;
    }
    if (accept(p, "flip"))
        return read_flipped(p, table);
    if (!accept(p, "(") || !accept(p, "["))
        return fail(p,
                    "%s is not a table; a schema holds only declarations such as "
                    "trade:([]time:`timespan$();sym:`symbol$();price:`float$())",
                    table->name);
    if (!read_columns(p, table, true, "]"))
        return false;
    accept(p, ";");
    return read_columns(p, table, false, ")");
}

static void move_to_front(struct table_def *table, const char *name)
{
    int c = table_find_column(table, name);
    if (c <= 0)
        return;
    struct column_def column = table->columns[c];
    memmove(table->columns + 1, table->columns, c * sizeof column);
    table->columns[0] = column;
}

static bool check_table(struct parser *p, struct table_def *table)
{
    if (table_is_keyed(table)) { /* q writes the key first. */
        move_to_front(table, "sym");
        move_to_front(table, "time");
    }
    const struct column_def *columns = table->columns;
    if (table->column_count < 2 || strcmp(columns[COLUMN_TIME].name, "time") != 0 ||
        strcmp(columns[COLUMN_SYM].name, "sym") != 0)
        return fail(p, "%s must begin with the columns time and sym", table->name);
    enum type time = columns[COLUMN_TIME].type;
    if (time > TYPE_TIMESPAN && !columns[COLUMN_TIME].is_list)
        return fail(
            p, "time of %s must be `timespan$(); feeds can go on sending %ss, which are widened",
            table->name, type_info[time].name);
    if (columns[COLUMN_TIME].is_list || (time != TYPE_TIMESPAN && time != TYPE_TIMESTAMP))
        return fail(p, "time of %s must be `timespan$() or `timestamp$()", table->name);
    if (columns[COLUMN_SYM].is_list || columns[COLUMN_SYM].type != TYPE_SYMBOL)
        return fail(p, "sym of %s must be `symbol$()", table->name);
    int c = table_find_column(table, RECV_TIME_NAME);
    if (c >= 0 && (columns[c].is_list || columns[c].type != TYPE_TIMESTAMP))
        return fail(p, "the plant fills recvTime of %s, so it must be `timestamp$()", table->name);
    return true;
}

static bool add_table(struct parser *p, const char *name)
{
    if (schema_find_table(p->schema, name) >= 0)
        return fail(p, "%s is declared twice; remove one", name);
    if (strcmp(name, "gaps") == 0)
        return fail(p, "the plant keeps the table gaps itself; choose another name");
    if (p->schema->table_count == SCHEMA_TABLES_MAX)
        return fail(p, "there are more than %d tables", SCHEMA_TABLES_MAX);
    schema_add_table(p->schema, name);
    return true;
}

static bool is_assignment(const struct parser *p)
{
    struct parser ahead = *p;
    name_buffer name;
    return read_name(&ahead, name, "") && accept(&ahead, ":");
}

/* name:table, name:name:table or `name set table. */
static bool read_declaration(struct parser *p)
{
    struct schema *schema = p->schema;
    size_t first = schema->table_count;
    struct parser start = *p;
    start.at = next_token(p);
    do {
        name_buffer name;
        bool is_set = accept(p, "`");
        if (!read_name(p, name, "a table's name") || !add_table(p, name) ||
            !expect(p, is_set ? "set" : ":"))
            return false;
        accept(p, ":");
    } while (is_assignment(p));
    struct table_def *table = &schema->tables[schema->table_count - 1];
    if (!read_table(p, table, 0) || !check_table(&start, table))
        return false;
    for (struct table_def *other = &schema->tables[first]; other < table; other++)
        copy_columns(other, table);
    return true;
}

static bool expect_declared(struct parser *p, struct table_def **table)
{
    return expect(p, "`") &&
           ((*table = accept_declared(p)) || unexpected(p, "a table that is declared above"));
}

/* After `@[`: `table;`column;`g#] */
static bool read_amendment(struct parser *p)
{
    struct table_def *table;
    name_buffer name;
    if (!expect_declared(p, &table) || !expect(p, ";") || !expect(p, "`") ||
        !read_name(p, name, "a column name") || !expect(p, ";"))
        return false;
    int c = table_find_column(table, name);
    if (c < 0)
        return fail(p, "%s has no column %s", table->name, name);
    table->columns[c].attribute = read_attribute(p);
    return table->columns[c].attribute ? expect(p, "]")
                                       : unexpected(p, "an attribute, such as `g#,");
}

/* Changes a table above: update `g#sym from `t, `sym xkey `t, or either after `t:`, with a plain t.
 */
static bool read_change(struct parser *p, const struct table_def *assigned)
{
    bool keys = accept(p, "`");
    if (!keys && !expect(p, "update"))
        return false;
    struct parser marks = *p;
    if (!read_marks(p, NULL, keys) || !expect(p, keys ? "xkey" : "from") ||
        (!assigned && !expect(p, "`")))
        return false;
    struct table_def *table = accept_declared(p);
    if (!table || (assigned && table != assigned))
        return assigned ? fail(p, "%s is declared twice; remove one", assigned->name)
                        : unexpected(p, "a table that is declared above");
    for (size_t c = 0; keys && c < table->column_count; c++)
        table->columns[c].is_key = false;
    return read_marks(&marks, table, keys);
}

static bool is_change(struct parser ahead)
{
    if (accept(&ahead, "`"))
        return read_marks(&ahead, NULL, true) && accept(&ahead, "xkey");
    return !is_assignment(&ahead) && accept(&ahead, "update");
}

/* What declares nothing that a plant needs: the root namespace, and an HDB's empty list of symbols.
 */
static bool accept_preamble(struct parser *p)
{
    struct parser ahead = *p;
    bool found = accept(&ahead, "\\d .")
                     ? !g_ascii_isalpha(*ahead.at)
                     : accept(&ahead, "sym") && accept(&ahead, ":") &&
                           (accept(&ahead, "`symbol$()") || accept(&ahead, "`$()"));
    p->at = found ? ahead.at : p->at;
    return found;
}

static bool read_statement(struct parser *p)
{
    if (accept_preamble(p))
        return true;
    if (accept(p, "@["))
        return read_amendment(p);
    if (is_change(*p))
        return read_change(p, NULL);
    struct parser ahead = *p;
    const struct table_def *assigned = accept_declared(&ahead);
    if (assigned && accept(&ahead, ":") && is_change(ahead)) {
        p->at = ahead.at;
        return read_change(p, assigned);
    }
    name_buffer name;
    ahead = *p;
    if (g_ascii_isalpha(*next_token(p)) && !read_name(&ahead, name, ""))
        return false;
    if (!is_assignment(p) && *next_token(p) != '`')
        return unexpected(p, "a table's declaration (no other q is run)");
    return read_declaration(p);
}

struct schema *schema_parse(const char *text, const char *origin, struct error *err)
{
    g_autofree char *code = g_strdup(text);
    blank_comments(code);
    struct schema *schema = g_new0(struct schema, 1);
    struct parser p = {origin, code, code, err, schema};
    schema->version = 1;
    bool ok;
    do {
        ok = read_statement(&p);
        while (ok && accept(&p, ";"))
            continue;
    } while (ok && *next_token(&p));
    if (ok && (schema->table_count || unexpected(&p, "a table's declaration")))
        return schema;
    schema_free(schema);
    return NULL;
}
