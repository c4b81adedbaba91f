#include "store/formats/text_layout.h"

#include <glib.h>

#include "base/log.h"

enum { TITLE_LINES_MAX = 100 };

/* Names are equal but for case, spaces and punctuation. A heading's [type] does not count. */
static bool same_name(const char *heading, const char *name)
{
    for (;; heading++, name++) {
        while (g_ascii_isspace(*heading) || (g_ascii_ispunct(*heading) && *heading != '['))
            heading++;
        while (*name == ' ' || g_ascii_ispunct(*name))
            name++;
        if (!*name)
            return !*heading || *heading == '[';
        if (g_ascii_tolower(*heading) != g_ascii_tolower(*name))
            return false;
    }
}

static bool has_heading(char **headings, const char *name)
{
    while (*headings && !same_name(*headings, name))
        headings++;
    return *headings;
}

/* The header */

/* A copy that may be split in place. The text begins TEXT_PADDING bytes into it. */
static char *padded_copy(struct text text)
{
    char *copy = g_malloc0(text_length(text) + 2 * TEXT_PADDING);
    memcpy(copy + TEXT_PADDING, text.at, text_length(text));
    return copy;
}

static void split_header(struct text_layout *layout, struct text line)
{
    g_autofree char *copy = padded_copy(line);
    struct split split;
    size_t room = MIN(text_length(line), SPLIT_FIELDS_MAX) + 1; /* The last shows an excess. */
    split_init(&split, layout->dialect, room);
    split_records(&split, copy + TEXT_PADDING, text_length(line), 1);
    g_strfreev(layout->headings);
    layout->field_count = split.irregular ? MIN(split.found[0], room) : room;
    layout->headings = g_new0(char *, layout->field_count + 1);
    layout->named_fields = 0;
    for (size_t i = 0; i < layout->field_count; i++) {
        struct text name = text_unguard(text_trim(split_field(&split, 0, i)));
        layout->headings[i] = g_strndup(name.at, text_length(name));
        layout->named_fields = text_length(name) ? i + 1 : layout->named_fields;
    }
    split_clear(&split);
}

static const char *column_for_alias(const char *heading)
{
    static const char *const aliases[][2] = {
        {"sym", "sym"},   {"symbol", "sym"},     {"ticker", "sym"},
        {"time", "time"}, {"timestamp", "time"}, {"datetime", "time"},
    };
    for (size_t i = 0; i < COUNT_OF(aliases); i++)
        if (same_name(heading, aliases[i][0]))
            return aliases[i][1];
    return NULL;
}

static bool is_header(char **headings)
{
    bool known = false;
    for (char **heading = headings; *heading; heading++)
        known |= column_for_alias(*heading) != NULL;
    return known && headings[1];
}

/* Of the lines that could be a header, a title's words among them, the first with most fields. */
static bool find_header(struct text_layout *layout, struct text head, struct error *err)
{
    struct dialect dialect = {.newline = head.end[-1], .quoting = true}, best = {0};
    struct text line = head, header = {0};
    size_t most = 0;
    if (text_length(head) > 3 && memcmp(head.at, "\xef\xbb\xbf", 3) == 0)
        line.at += 3;
    for (size_t number = 1; number <= TITLE_LINES_MAX; number++, line.at = line.end) {
        const char *newline = memchr(line.at, dialect.newline, head.end - line.at);
        if (!newline)
            break;
        line.end = newline + 1;
        for (const char *separator = ",|;\t"; *separator; separator++) {
            size_t fields = 1;
            for (const char *at = line.at; (at = memchr(at, *separator, line.end - at)); at++)
                fields++;
            if (fields <= MAX(most, 1))
                continue;
            dialect.separator = *separator;
            layout->dialect = dialect;
            split_header(layout, line);
            if (layout->named_fields <= most || !is_header(layout->headings))
                continue;
            most = layout->named_fields;
            best = dialect;
            header = line;
            layout->body_line = number + 1;
        }
    }
    if (!most)
        return error_set(err,
                         "%s has no header: a line that names the columns, among them time "
                         "and sym, between commas, semicolons, tabs or bars",
                         layout->path);
    layout->dialect = best;
    layout->body_offset = header.end - head.at;
    split_header(layout, header);
    return most <= SPLIT_FIELDS_MAX ||
           error_set(err, "%s line %zu has more than %d fields; remove those that are not needed",
                     layout->path, layout->body_line - 1, SPLIT_FIELDS_MAX);
}

/* The row numbers of pandas, Polars or R, which gain a column each time that they are read and
 * saved. Other values under such a heading are data. */
static void count_numbering_fields(struct text_layout *layout, struct text body)
{
    const char *at = body.at;
    for (char **heading = layout->headings; *heading; heading++, at++) {
        if (**heading && !same_name(*heading, "index") && !same_name(*heading, "level_0") &&
            !g_str_has_prefix(*heading, "Unnamed: "))
            return;
        while (at < body.end && *at != layout->dialect.separator &&
               strchr("0123456789\" \r\n", *at))
            at++;
        if (at < body.end && *at != layout->dialect.separator)
            return;
        layout->numbering_fields++;
    }
}

/* The table */

static const char *taq_column(const struct taq_file *taq, const char *heading)
{
    for (const struct taq_field *f = taq->fields; f < taq->fields + taq->field_count; f++)
        if (same_name(heading, f->heading) ||
            (f->other_heading && same_name(heading, f->other_heading)))
            return f->column;
    return NULL;
}

static const struct taq_file *recognise_taq(char **headings)
{
    for (const struct taq_file *taq = taq_files; taq < taq_files + TAQ_KIND_COUNT; taq++) {
        unsigned seen = 0;
        for (char **heading = headings; *heading; heading++)
            for (size_t i = 0; i < COUNT_OF(taq->telltales); i++)
                seen |= (g_strcmp0(taq_column(taq, *heading), taq->telltales[i]) == 0) << i;
        if (seen == 3 && has_heading(headings, "Symbol"))
            return taq;
    }
    return NULL;
}

/* The closest match wins, so that columns which differ only in case stay apart. */
static int find_column(const struct text_layout *layout, const struct table_def *table,
                       const char *heading)
{
    const char *name = layout->taq ? taq_column(layout->taq, heading) : NULL;
    g_autofree char *untyped = g_strndup(heading, strcspn(heading, "["));
    int found = name ? table_find_column(table, name) : -1;
    found = found < 0 ? table_find_column(table, untyped) : found;
    for (size_t i = 0; found < 0 && i < table->column_count; i++)
        if (same_name(heading, table->columns[i].name) ||
            (name && same_name(name, table->columns[i].name)))
            found = i;
    name = column_for_alias(heading);
    if (found < 0 && name && !has_heading(layout->headings, name))
        found = table_find_column(table, name);
    return found;
}

static bool needs_column(const struct text_layout *layout, size_t field)
{
    return !same_name(layout->headings[field], "date") && field >= layout->numbering_fields &&
           field < layout->named_fields;
}

static bool file_is_named_for(const char *path, const char *table)
{
    g_autofree char *name = g_path_get_basename(path);
    return g_ascii_strncasecmp(name, table, strlen(table)) == 0 &&
           !g_ascii_isalnum(name[strlen(table)]);
}

/* The table that leaves fewest fields without a column; among equals, the one in the file's name.
 */
static bool choose_csv_table(struct text_layout *layout, const struct schema *schema,
                             bool skip_unknown, struct error *err)
{
    const struct table_def *rival = NULL;
    size_t best = SIZE_MAX;
    for (const struct table_def *t = schema->tables; t < schema->tables + schema->table_count;
         t++) {
        size_t misfit = !file_is_named_for(layout->path, t->name);
        for (size_t i = 0; i < layout->field_count; i++)
            misfit +=
                2 * (needs_column(layout, i) && find_column(layout, t, layout->headings[i]) < 0);
        if (misfit == best)
            rival = t;
        if (misfit < best) {
            best = misfit;
            layout->table = t;
            rival = NULL;
        }
    }
    if (!layout->table)
        return error_set(err, "the schema has no table for %s", layout->path);
    bool will_name_misfit = best >= 2 && !skip_unknown;
    return !rival || will_name_misfit ||
           error_set(err,
                     "the header of %s fits the table %s no better than %s; "
                     "name the table with --table",
                     layout->path, layout->table->name, rival->name);
}

static bool choose_table(struct text_layout *layout, const struct text_options *options,
                         const struct schema *schema, struct error *err)
{
    const char *name = options->table;
    if (!name && !layout->taq)
        return choose_csv_table(layout, schema, options->skip_unknown_columns, err);
    if (!name && has_heading(layout->headings, "Best_Bid_Price"))
        return error_set(err,
                         "%s is TAQ's NBBO file, which repeats quotes of the BBO files; to "
                         "load it, declare a table for it and name that with --table",
                         layout->path);
    int found = schema_find_table(schema, name ? name : layout->taq->table);
    if (found < 0 && !name && layout->taq == &taq_files[TAQ_QUOTES])
        found = schema_find_table(schema, "quote");
    if (found >= 0) {
        layout->table = &schema->tables[found];
        return true;
    }
    if (layout->taq != &taq_files[TAQ_MASTER] || (name && strcmp(name, layout->taq->table) != 0))
        return error_set(err,
                         "the schema has no table %s for %s; name one that it has with "
                         "--table, or declare it with --schema",
                         name ? name : layout->taq->table, layout->path);
    layout->added = schema_parse(taq_master_schema, "TAQ's master table", err);
    layout->table = layout->added ? layout->added->tables : NULL;
    return layout->added;
}

/* The columns */

static bool read_item_type(struct text_layout *layout, size_t column, const char *heading,
                           struct error *err)
{
    enum type *type = &layout->item_types[column];
    const char *open = strchr(heading, '[');
    if ((*type = layout->table->columns[column].type) != TYPE_ANY)
        return true;
    g_autofree char *name = open ? g_strndup(open + 1, strcspn(open + 1, "]")) : g_strdup("char");
    return (*type = type_from_name(name)) != TYPE_ANY ||
           error_set(err, "the heading '%s' names no type; write it as in bids[float]", heading);
}

static bool match_columns(struct text_layout *layout, bool skip_unknown, struct error *err)
{
    const struct table_def *table = layout->table;
    assert(table->column_count > COLUMN_SYM);
    layout->fields = g_new(int, table->column_count);
    layout->item_types = g_new0(enum type, table->column_count);
    for (size_t i = 0; i < table->column_count; i++)
        layout->fields[i] = FIELD_NONE;
    for (size_t field = 0; field < layout->field_count; field++) {
        const char *heading = layout->headings[field];
        int column = find_column(layout, table, heading);
        if (same_name(heading, "date") && layout->date_field == FIELD_NONE) {
            layout->date_field = field;
            layout->date_field_is_rows = column < 0;
        }
        if (column >= 0 && layout->fields[column] != FIELD_NONE)
            return error_set(err, "columns %d and %zu are both '%s'", layout->fields[column] + 1,
                             field + 1, table->columns[column].name);
        if (column >= 0) {
            layout->fields[column] = field;
            if (!read_item_type(layout, column, heading, err))
                return false;
        } else if (skip_unknown || !needs_column(layout, field)) {
            continue;
        } else if (!*heading && !layout->taq) {
            return error_set(err,
                             "column %zu has no heading; give it one, or leave it out with "
                             "--skip-unknown-columns",
                             field + 1);
        } else if (!layout->taq) {
            return error_set(err,
                             "column %zu, '%.100s', is not in the table %s; add it to the "
                             "schema, or leave it out with --skip-unknown-columns",
                             field + 1, heading, table->name);
        } else if (!taq_column(layout->taq, heading)) {
            log_warning("%s: leaving out '%.100s', for which the table %s has no column",
                        layout->path, heading, table->name);
        }
    }
    bool timed = layout->fields[COLUMN_TIME] != FIELD_NONE || layout->taq == &taq_files[TAQ_MASTER];
    return (timed && layout->fields[COLUMN_SYM] != FIELD_NONE) ||
           error_set(err, "the header has no column '%s'", timed ? "sym" : "time");
}

/* From the first row, in which every separator must agree. */
static enum padding find_padding(struct dialect dialect, struct text body)
{
    size_t separators = 0, before = 0, after = 0;
    for (const char *at = body.at; at + 1 < body.end && !(separators && *at == dialect.newline);
         at++) {
        if (*at != dialect.separator)
            continue;
        separators++;
        before += at[-1] == ' ';
        after += at[1] == ' ';
    }
    return separators && before == separators  ? PADDING_AROUND
           : separators && after == separators ? PADDING_AFTER
                                               : PADDING_NONE;
}

/* What the first values show of the file's style. */
struct votes {
    size_t points, commas, days_first, months_first;
};

static void count_votes(const struct split *split, int field, enum type type, struct votes *votes)
{
    bool is_number = type >= TYPE_SHORT && type <= TYPE_FLOAT;
    bool is_wanted = is_number ? votes->points + votes->commas < 100 : type >= TYPE_TIMESTAMP;
    for (size_t row = 0; is_wanted && row < split->rows; row++) {
        char vote =
            (is_number ? text_decimal_mark : text_date_order)(split_field(split, row, field));
        votes->points += vote == '.';
        votes->commas += vote == ',';
        votes->days_first += vote == 'd';
        votes->months_first += vote == 'm';
    }
}

static void find_style(struct text_layout *layout, struct text body)
{
    size_t size = text_whole_records(layout->dialect, body.at, MIN(text_length(body), 256 * KIB));
    g_autofree char *copy = padded_copy((struct text){body.at, body.at + size});
    struct split split;
    split_init(&split, layout->dialect, layout->field_count);
    struct votes votes = {0};
    for (size_t done = 0; done < size;) {
        done += split_records(&split, copy + TEXT_PADDING + done, size - done, SPLIT_ROWS);
        for (size_t i = 0; i < layout->table->column_count; i++)
            count_votes(&split, layout->fields[i], layout->item_types[i], &votes);
        if (layout->date_field_is_rows)
            count_votes(&split, layout->date_field, TYPE_DATE, &votes);
    }
    split_clear(&split);
    struct text_style *style = &layout->style;
    if (!style->point)
        style->point = votes.commas > votes.points ? ',' : votes.points ? '.' : 0;
    /* One slip among the dates would swap the day and month of all that could be either. */
    if (!style->date_order && !votes.days_first != !votes.months_first)
        style->date_order = votes.days_first ? 'd' : 'm';
}

/* The date */

static int32_t last_date_in(const char *name)
{
    int32_t found = NULL_INT;
    for (const char *at = name; *at; at++) {
        for (size_t length = 8; length <= 10 && (at == name || !g_ascii_isdigit(at[-1]));
             length += 2) {
            g_autofree char *text = g_strdelimit(g_strndup(at, length), "_", '-');
            int32_t date;
            if (strlen(text) == length && !g_ascii_isdigit(at[length]) && date_parse(text, &date) &&
                date >= CALENDAR_DATE_MIN && date <= CALENDAR_DATE_MAX)
                found = date;
        }
    }
    return found;
}

int32_t date_in_file_name(const char *path)
{
    g_autofree char *name = g_path_get_basename(path), *parent = g_path_get_dirname(path);
    g_autofree char *folder = g_path_get_basename(parent);
    int32_t date = last_date_in(name);
    return date == NULL_INT && g_str_has_prefix(folder, "date=") ? last_date_in(folder) : date;
}

static bool find_taq_day(struct text_layout *layout, struct error *err)
{
    if (layout->date == NULL_INT)
        return layout->date_field != FIELD_NONE ||
               error_set(err, "%s has no date in its name; give the date with --date",
                         layout->path);
    struct calendar *eastern = calendar_new(TAQ_ZONE, 0, err);
    bool ok = eastern && (calendar_day_of(eastern, layout->date, &layout->taq_day) ||
                          error_set(err, "the date must be from 1970 to 2199"));
    calendar_free(eastern);
    return ok;
}

bool text_layout_find(struct text_layout *layout, const char *path, struct text head,
                      const struct text_options *options, const struct schema *schema,
                      const struct calendar *calendar, struct error *err)
{
    *layout = (struct text_layout){
        .path = path,
        .calendar = calendar,
        .style = options->style,
        .date_field = FIELD_NONE,
        .date = options->date != NULL_INT ? options->date : date_in_file_name(path),
        .skip_bad_lines = options->skip_bad_lines,
    };
    if (memchr(head.at, '\0', MIN(text_length(head), 64)))
        return error_set(err,
                         "%s holds NUL bytes, as UTF-16 text and workbooks do; save it as "
                         "CSV in UTF-8",
                         path);
    if (!find_header(layout, head, err))
        return false;
    struct text body = {head.at + layout->body_offset, head.end};
    count_numbering_fields(layout, body);
    layout->taq = options->format == TEXT_CSV ? NULL : recognise_taq(layout->headings);
    if (options->format == TEXT_TAQ && !layout->taq)
        return error_set(err,
                         "%s line %zu is not the header of a Daily TAQ trade, quote or master "
                         "file",
                         path, layout->body_line - 1);
    if (!choose_table(layout, options, schema, err))
        return false;
    if (!match_columns(layout, options->skip_unknown_columns, err))
        return error_prefix(err, "%s line %zu", path, layout->body_line - 1);
    if (layout->taq) {
        /* NYSE quotes nothing, and a company's name may begin with a quotation mark. */
        layout->dialect.quoting = layout->dialect.separator != '|' ||
                                  memchr(head.at, '"', layout->body_offset) ||
                                  layout->taq != &taq_files[TAQ_MASTER];
        layout->style.taq_times = true;
    }
    layout->padding = find_padding(layout->dialect, body);
    find_style(layout, body);
    return !layout->taq || find_taq_day(layout, err);
}

void text_layout_clear(struct text_layout *layout)
{
    schema_free(layout->added);
    g_strfreev(layout->headings);
    g_free(layout->fields);
    g_free(layout->item_types);
    *layout = (struct text_layout){0};
}
