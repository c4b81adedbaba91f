#include "dataplane/intake/symbol_file.h"

#include <ctype.h>
#include <glib.h>

#include "base/fs.h"
#include "dataplane/feeds/selection.h"
#include "store/formats/text_split.h"

#define FILE_MAX (32 * MIB)
#define TITLE_LINES_MAX 20
#define SUFFIX_MAX 3 /* As in BRK B and ZEOW WS. */
#define NO_COLUMN (-1)

/* A line that has something on it. */
struct line {
    size_t number;
    char **cells; /* Trimmed, and without the empty ones at the end. */
};

static const char *const symbol_headings[] = {"symbol", "symbols", "sym",        "syms",
                                              "ticker", "tickers", "instrument", NULL};
static const char *const from_headings[] = {"from", "wire", "feed", "old", "source", "sent", NULL};
static const char *const to_headings[] = {"to", "name", "new", "target", "stored", "ours", NULL};

static void clear_line(void *line)
{
    g_strfreev(((struct line *)line)->cells);
}

static char commonest_separator(const char *text)
{
    size_t counts[256] = {0};
    for (bool quoted = false; *text; text++)
        counts[(uint8_t)*text] += !(quoted ^= *text == '"');
    char best = ',';
    for (const char *other = ";\t|"; *other; other++)
        best = counts[(uint8_t)*other] > counts[(uint8_t)best] ? *other : best;
    return best;
}

/* #123 is the name of an instrument known only by its number. */
static bool is_comment(const char *line)
{
    return (line[0] == '#' && !g_ascii_isdigit(line[1])) || g_str_has_prefix(line, "```");
}

static char **split_line(const char *line, char separator)
{
    size_t length = strlen(line), fields = 1;
    for (const char *at = line; (at = strchr(at, separator)); at++)
        fields++;
    g_autofree char *padded = g_malloc0(length + 2 * (size_t)TEXT_PADDING);
    char *text = padded + TEXT_PADDING;
    *(char *)mempcpy(text, line, length) = '\n';
    struct split split;
    split_init(&split, (struct dialect){separator, '\n', true}, fields);
    split_records(&split, text, length + 1, 1);
    char **cells = g_new0(char *, fields + 1);
    for (size_t f = 0; f < (split.irregular ? split.found[0] : fields); f++) {
        struct text cell = text_trim(split_field(&split, 0, f));
        cells[f] = g_strndup(cell.at, text_length(cell));
    }
    split_clear(&split);
    for (size_t f = g_strv_length(cells); f-- > 0 && !*cells[f];)
        g_clear_pointer(&cells[f], g_free);
    return cells;
}

static GArray *read_lines(const char *path, struct error *err)
{
    g_autofree char *saved = fs_read_text(path, FILE_MAX, err);
    if (!saved)
        return NULL;
    g_autofree char *text = g_utf8_normalize(saved, -1, G_NORMALIZE_NFKC); /* Makes spaces plain. */
    char separator = commonest_separator(text), *rest = text;
    GArray *lines = g_array_new(false, false, sizeof(struct line));
    g_array_set_clear_func(lines, clear_line);
    for (size_t number = 1; rest; number++) {
        const char *content = strsep(&rest, "\n");
        if (is_comment(content + strspn(content, " ")) || g_str_has_prefix(content, "sep="))
            continue;
        struct line line = {number, split_line(content, separator)};
        if (*line.cells)
            g_array_append_val(lines, line);
        else
            clear_line(&line);
    }
    return lines;
}

static const struct line *line_at(const GArray *lines, size_t n)
{
    return &g_array_index(lines, struct line, n);
}

static const char *cell_at(const struct line *line, int column)
{
    for (int c = 0; c < column; c++)
        if (!line->cells[c])
            return "";
    return line->cells[column] ?: "";
}

/* A heading such as "Feed symbol" counts by its first word. */
static int column_headed(const struct line *line, const char *const *headings)
{
    for (int c = 0; line->cells[c]; c++) {
        g_autofree char *word =
            g_ascii_strdown(line->cells[c], (gssize)strcspn(line->cells[c], " _"));
        if (g_strv_contains(headings, word))
            return c;
    }
    return NO_COLUMN;
}

static size_t count_of(const char *text, int (*is_kind)(int))
{
    size_t count = 0;
    for (; *text; text++)
        count += is_kind((uint8_t)*text) != 0;
    return count;
}

/* Feeds use small letters too, as in JENAr, but never mostly. */
static bool is_mostly_small(const char *text)
{
    return count_of(text, islower) > count_of(text, isupper);
}

/* Several words, unless the rest is only a suffix, as in BAC PRACL, or a number. */
static bool is_prose(const char *cell)
{
    const char *space = strchr(cell, ' ');
    return space &&
           count_of(space + (g_str_has_prefix(space, " PR") ? 3 : 0), isalpha) > SUFFIX_MAX;
}

static bool is_title(const struct line *line)
{
    return is_prose(line->cells[0])
               ? count_of(line->cells[0], islower)
               : count_of(line->cells[0], isspace) > 1 && is_mostly_small(line->cells[0]);
}

static bool check_symbol(const char *path, const struct line *line, const char *symbol,
                         struct error *err)
{
    return (strlen(symbol) <= SELECTION_SYMBOL_MAX && !is_prose(symbol) && g_str_is_ascii(symbol) &&
            !count_of(symbol, iscntrl) && !strpbrk(symbol, ",;\"")) ||
           error_set(err,
                     "%s:%zu: '%.80s' is not one symbol; put a comma or a new line after each, or "
                     "head their column 'symbol'",
                     path, line->number, symbol);
}

/* What is typed in small letters also stands for the capitals that feeds send. */
static void set_both_cases(json_t *object, const char *symbol, json_t *value)
{
    g_autofree char *capitals = g_ascii_strup(symbol, -1);
    if (is_mostly_small(symbol) && !json_object_get(object, capitals))
        json_object_set(object, capitals, value);
    json_object_set_new(object, symbol, value);
}

/* Gives the first line of symbols, and their column if a heading names it. */
static size_t find_list(const GArray *lines, int *column)
{
    for (size_t n = 0; n < MIN(lines->len, TITLE_LINES_MAX); n++) {
        const struct line *line = line_at(lines, n);
        *column = column_headed(line, symbol_headings);
        /* SYM is also a listed company, and a title may begin with the word. */
        if (*column != NO_COLUMN && (line->cells[1] || !strchr(line->cells[0], ' ')) &&
            strcmp(line->cells[*column], "SYM") != 0)
            return n + 1;
    }
    *column = NO_COLUMN;
    size_t first = 0;
    while (first < lines->len && is_title(line_at(lines, first)))
        first++;
    return first;
}

json_t *symbol_list_read(const char *path, struct error *err)
{
    g_autoptr(GArray) lines = read_lines(path, err);
    if (!lines)
        return NULL;
    json_auto_t *list = json_object();
    int column;
    for (size_t n = find_list(lines, &column); n < lines->len; n++) {
        const struct line *line = line_at(lines, n);
        for (int c = 0; line->cells[c]; c++) {
            if (!*line->cells[c] || (column != NO_COLUMN && c != column))
                continue;
            if (!check_symbol(path, line, line->cells[c], err))
                return NULL;
            set_both_cases(list, line->cells[c], json_true());
        }
    }
    if (json_object_size(list))
        return json_incref(list);
    error_set(err, "%s lists no symbol, which would keep nothing; leave the list out to keep all",
              path);
    return NULL;
}

/* Gives the first line of pairs. Without headings `*from` is NO_COLUMN. */
static size_t find_map(const GArray *lines, int *from, int *to)
{
    for (size_t n = 0; n < MIN(lines->len, TITLE_LINES_MAX); n++) {
        const struct line *line = line_at(lines, n);
        int symbol = column_headed(line, symbol_headings);
        *from = column_headed(line, from_headings);
        *to = column_headed(line, to_headings);
        if (*from == NO_COLUMN || *to == NO_COLUMN)
            *(*from == NO_COLUMN ? from : to) = symbol;
        if (*from != NO_COLUMN && *to != NO_COLUMN)
            return n + 1;
    }
    *from = NO_COLUMN;
    size_t first = 0;
    while (first < lines->len && is_title(line_at(lines, first)))
        first++;
    return first;
}

static bool add_pair(json_t *map, const char *path, const struct line *line, const char *sent,
                     const char *name, struct error *err)
{
    const char *earlier = json_string_value(json_object_get(map, sent));
    if (!check_symbol(path, line, sent, err) || !check_symbol(path, line, name, err))
        return false;
    if (earlier && strcmp(earlier, name) != 0)
        return error_set(err, "%s:%zu: %s is already mapped to %s; give it one name", path,
                         line->number, sent, earlier);
    set_both_cases(map, sent, json_string(name));
    return true;
}

json_t *symbol_map_read(const char *path, struct error *err)
{
    g_autoptr(GArray) lines = read_lines(path, err);
    if (!lines)
        return NULL;
    json_auto_t *map = json_object();
    int from, to;
    for (size_t n = find_map(lines, &from, &to); n < lines->len; n++) {
        const struct line *line = line_at(lines, n);
        int first = 0;
        while (!*line->cells[first])
            first++;
        const char *sent = cell_at(line, from == NO_COLUMN ? first : from),
                   *name = cell_at(line, from == NO_COLUMN ? first + 1 : to);
        if (!*sent || !*name || (from == NO_COLUMN && line->cells[first + 2])) {
            error_set(err,
                      "%s:%zu: give the symbol as it is sent, a comma and the name to store; with "
                      "more columns, head those two 'from' and 'to'",
                      path, line->number);
            return NULL;
        }
        if (!add_pair(map, path, line, sent, name, err))
            return NULL;
    }
    if (json_object_size(map))
        return json_incref(map);
    error_set(err, "%s maps no symbol; leave the map out to keep the names as they are sent", path);
    return NULL;
}
