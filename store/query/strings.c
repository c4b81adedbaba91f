#include "store/query/strings.h"

#include <math.h>

#include "store/formats/atom_text.h"
#include "store/formats/print.h"
#include "store/query/casts.h"
#include "store/query/index.h"
#include "store/query/kernels/pattern.h"
#include "store/query/lists.h"
#include "store/query/run.h"

struct value *map_leaves(struct value *x, struct value *(*leaf)(struct value *x, int option),
                         int option, const char *name)
{
    if (is_atom(x) || is_vector(x) || (is_function(x) && !name))
        return leaf(x, option);
    if (x->type == VALUE_DICT)
        return dict_new(x->keys, map_leaves(x->values, leaf, option, name));
    if (x->type == VALUE_TABLE)
        return table_new(x->names, as_general_list(map_leaves(x->columns, leaf, option, name)));
    if (x->type != TYPE_ANY)
        raise_error("type", "%s does not apply to a %s", name, value_kind(x));
    statement_check();
    struct collector results = collector_start(x->count);
    for (int64_t i = 0; i < x->count; i++)
        collect(&results, map_leaves(x->items[i], leaf, option, name));
    return collector_finish(&results);
}

static struct value *item_string(const struct value *x, int64_t index)
{
    enum type type = item_type(x);
    if (type == TYPE_SYMBOL)
        return string_from(symbol_text(x->symbols[index]));
    if (type == TYPE_CHAR)
        return vector_from(TYPE_CHAR, x->chars + index, 1);
    char text[ATOM_TEXT_MAX];
    char *end = atom_text_q(text, type, x->bytes + index * type_width(type));
    return vector_from(TYPE_CHAR, text, end - text);
}

static struct value *string_leaf(struct value *x, int unused)
{
    (void)unused;
    if (is_function(x))
        return value_literal(x);
    if (is_atom(x))
        return item_string(x, 0);
    /* Equal symbols and dates share one string. */
    bool repeats = x->count > 256 && (x->type == TYPE_SYMBOL || x->type == TYPE_DATE);
    struct value *few = repeats ? call1("distinct", x) : x;
    if (few->count < x->count / 2)
        return gather(string_leaf(few, 0), find(few, x));
    struct collector strings = collector_start(x->count);
    for (int64_t i = 0; i < x->count; i++)
        collect(&strings, item_string(x, i));
    return collector_finish(&strings);
}

static struct value *string(struct value *x)
{
    return map_leaves(x, string_leaf, 0, NULL);
}

static struct value *copy_of(struct value *x)
{
    return is_atom(x) ? atom_from(item_type(x), x->data) : vector_from(x->type, x->data, x->count);
}

/* Applies a function of strings to the text of each symbol. */
static struct value *map_symbols(struct value *x, struct value *(*leaf)(struct value *, int),
                                 int option)
{
    struct value *few = x->count > 1 ? call1("distinct", x) : x, *result = copy_of(few);
    size_t mark = pool_mark();
    for (int64_t i = 0; i < few->count; i++) {
        struct value *text = leaf(item_string(few, i), option);
        result->symbols[i] = symbol_from(text->chars, text->count);
        pool_drain(mark);
    }
    return few->count == x->count ? result : gather(result, find(few, x));
}

static struct value *change_case(struct value *x, int to_upper)
{
    if (item_type(x) == TYPE_SYMBOL)
        return map_symbols(x, change_case, to_upper);
    if (item_type(x) != TYPE_CHAR)
        raise_error("type", "upper and lower need text or symbols, not a %s", value_kind(x));
    x = copy_of(x);
    for (int64_t i = 0; i < x->count; i++)
        x->chars[i] = to_upper ? g_ascii_toupper(x->chars[i]) : g_ascii_tolower(x->chars[i]);
    return x;
}

struct value *trim_string(struct value *x, int sides)
{
    if (item_type(x) == TYPE_SYMBOL)
        return map_symbols(x, trim_string, sides);
    const uint8_t *blank = is_atom(x) ? NULL : call1("null", x)->bytes;
    int64_t first = 0, end = x->count;
    while (blank && sides & TRIM_LEFT && first < end && blank[first])
        first++;
    while (blank && sides & TRIM_RIGHT && end > first && blank[end - 1])
        end--;
    return value_slice(x, first, end - first);
}

static struct value *call_case(const struct builtin *self, struct value **x, size_t count)
{
    (void)count;
    return map_leaves(x[0], change_case, self->code, self->name);
}

static struct value *call_trim(const struct builtin *self, struct value **x, size_t count)
{
    (void)count;
    return map_leaves(x[0], trim_string, self->code, self->name);
}

static struct value *symbols_like(const struct value *x, const struct pattern *pattern)
{
    struct value *answers = is_atom(x) ? atom_boolean(false) : vector_new(TYPE_BOOLEAN, x->count);
    /* By symbol: 0 until tried, then the answer plus 1. */
    uint8_t *known = x->count > symbol_count() / 64 ? scratch_zeroed(symbol_count(), 1) : NULL;
    for (int64_t i = 0; i < x->count; i++) {
        symbol_id id = x->symbols[i];
        uint8_t answer = known ? known[id] : 0;
        if (!answer)
            answer = 1 + pattern_matches(pattern, symbol_text(id), symbol_length(id));
        if (known)
            known[id] = answer;
        answers->bytes[i] = answer - 1;
    }
    return answers;
}

static struct value *like_pattern(struct value *x, const struct pattern *pattern)
{
    if (item_type(x) == TYPE_SYMBOL)
        return symbols_like(x, pattern);
    if (item_type(x) == TYPE_CHAR)
        return atom_boolean(pattern_matches(pattern, x->chars, x->count));
    if (x->type == VALUE_DICT)
        return dict_new(x->keys, like_pattern(x->values, pattern));
    if (x->type != TYPE_ANY)
        raise_error("type", "like needs symbols or strings, not a %s", value_kind(x));
    struct collector answers = collector_start(x->count);
    for (int64_t i = 0; i < x->count; i++)
        collect(&answers, like_pattern(x->items[i], pattern));
    return x->count ? collector_finish(&answers) : vector_new(TYPE_BOOLEAN, 0);
}

static struct value *like(struct value *x, struct value *text)
{
    struct pattern pattern = pattern_of(text);
    return like_pattern(x, &pattern);
}

static struct value *search(const struct value *x, const struct pattern *pattern)
{
    if (x->type != TYPE_CHAR)
        raise_error("type", "ss and ssr search a string, not a %s", value_kind(x));
    if (pattern->has_star || !pattern->count)
        raise_error("length", "the pattern of ss or ssr cannot be empty or hold a *; write [*]");
    struct value *places = vector_new(TYPE_LONG, x->count / pattern->count);
    places->count = 0;
    for (int64_t at = 0; at + pattern->count <= x->count; at++) {
        if (at % 64 == 0)
            statement_check();
        if (pattern_matches(pattern, x->chars + at, pattern->count)) {
            places->longs[places->count++] = at;
            at += pattern->count - 1;
        }
    }
    return places;
}

static struct value *ss(struct value *x, struct value *text)
{
    struct pattern pattern = pattern_of(text);
    return copy_of(search(x, &pattern));
}

static struct value *call_ssr(const struct builtin *self, struct value **arguments, size_t count)
{
    (void)self, (void)count;
    struct value *x = arguments[0], *by = arguments[2];
    struct pattern pattern = pattern_of(arguments[1]);
    struct value *places = search(x, &pattern), *pieces = list_new(2 * places->count + 1);
    int64_t done = 0;
    for (int64_t i = 0; i < places->count; done = places->longs[i++] + pattern.count) {
        list_set(pieces, 2 * i, value_slice(x, done, places->longs[i] - done));
        list_set(pieces, 2 * i + 1,
                 is_function(by)
                     ? loaded(apply1(by, value_slice(x, places->longs[i], pattern.count)))
                     : by);
    }
    list_set(pieces, 2 * places->count, value_slice(x, done, x->count - done));
    return raze(pieces);
}

static struct value *split(struct value *text, const struct value *separator)
{
    if (!separator->count)
        raise_error("length", "the separator of vs cannot be empty");
    struct value *holder = list_of(list_new(0));
    size_t mark = pool_mark();
    for (int64_t at = 0; at <= text->count;) {
        const char *found =
            memmem(text->chars + at, text->count - at, separator->data, separator->count);
        int64_t length = found ? found - (text->chars + at) : text->count - at;
        struct value *piece = vector_from(TYPE_CHAR, text->chars + at, length);
        list_set(holder, 0, append_to_variable(holder->items[0], list_of(piece)));
        pool_drain(mark);
        at += length + separator->count;
    }
    return holder->items[0];
}

static struct value *split_lines(struct value *text)
{
    struct value *lines = split(text, string_from("\n"));
    for (int64_t i = 0; i < lines->count; i++) {
        struct value *line = lines->items[i];
        line->count -= line->count && line->chars[line->count - 1] == '\r';
    }
    return value_slice(lines, 0, lines->count - !lines->items[lines->count - 1]->count);
}

/* 0b vs and 0x0 vs: the bits or bytes of an atom, highest first. */
static struct value *representation(enum type unit, const struct value *x)
{
    enum type type = item_type(x);
    if (!is_atom(x) || type == TYPE_SYMBOL)
        raise_error("type", "only a number has bits and bytes, not a %s", value_kind(x));
    int64_t width = type_width(type), each = unit == TYPE_BYTE ? 1 : 8;
    struct value *units = vector_new(unit, width * each);
    for (int64_t i = 0; i < units->count; i++) {
        uint8_t byte = x->bytes[type == TYPE_GUID ? i / each : width - 1 - i / each];
        units->bytes[i] = each == 1 ? byte : byte >> (7 - i % 8) & 1;
    }
    return units;
}

static struct value *from_representation(const struct value *units)
{
    static const enum type types[17] = {
        [1] = TYPE_BYTE, [2] = TYPE_SHORT, [4] = TYPE_INT, [8] = TYPE_LONG, [16] = TYPE_GUID};
    int64_t each = units->type == TYPE_BYTE ? 1 : 8, width = units->count / each;
    if (units->count % each || width > 16 || !types[width])
        raise_error("length", "sv makes a number of 1, 2, 4, 8 or 16 bytes");
    uint8_t bytes[16] = {0};
    for (int64_t i = 0; i < units->count; i++)
        bytes[width == 16 ? i / each : width - 1 - i / each] |=
            each == 1 ? units->bytes[i] : units->bytes[i] << (7 - i % 8);
    return atom_from(types[width], bytes);
}

static bool is_null_symbol(const struct value *x)
{
    return x->type == -TYPE_SYMBOL && x->symbols[0] == SYMBOL_NULL;
}

static struct value *vs(struct value *x, struct value *y)
{
    if (item_type(x) == TYPE_CHAR && item_type(y) == TYPE_CHAR)
        return split(y, x);
    if (is_null_symbol(x) && y->type == -TYPE_SYMBOL)
        return call2("$", x, split(item_string(y, 0), string_from(".")));
    if (is_null_symbol(x) && item_type(y) == TYPE_CHAR)
        return split_lines(y);
    if (x->type == -TYPE_BOOLEAN || x->type == -TYPE_BYTE)
        return representation(item_type(x), y);
    if (!is_whole(x) || !is_whole(y))
        raise_error("type", "vs cannot split a %s by a %s", value_kind(y), value_kind(x));
    if (is_atom(x) && as_count(x, "a base") < 2)
        raise_error("domain", "a base must be 2 or more");
    return apply2(query_value("{if[0>type x;x:(1|sum 0<{y div x}[x]\\[max y])#x];"
                              "(count[x]#(enlist y),{x div y}\\[y;reverse x])[reverse til count x]"
                              "mod x}"),
                  x, y);
}

static struct value *glue(struct value *separator, const struct value *pieces, bool ends_each)
{
    struct value *all = list_new(MAX(2 * pieces->count - !ends_each, 0));
    for (int64_t i = 0; i < all->count; i++) {
        struct value *piece = i % 2 ? separator : pieces->items[i / 2];
        if (item_type(piece) != TYPE_CHAR && (piece->type != TYPE_ANY || piece->count))
            raise_error("type", "sv joins strings, not a %s; use string first", value_kind(piece));
        list_set(all, i, piece);
    }
    return cast_to(TYPE_CHAR, raze(all));
}

static struct value *sv(struct value *x, struct value *y)
{
    if (item_type(x) == TYPE_CHAR && is_list(y))
        return glue(x, as_general_list(y), false);
    if (is_null_symbol(x) && y->type == TYPE_SYMBOL) {
        bool is_path = y->count && symbol_text(y->symbols[0])[0] == ':';
        return call2("$", x, glue(string_from(is_path ? "/" : "."), string(y), false));
    }
    if (is_null_symbol(x) && y->type == TYPE_ANY)
        return glue(string_from("\n"), y, true);
    if ((x->type == -TYPE_BOOLEAN || x->type == -TYPE_BYTE) && y->type == -x->type)
        return from_representation(y);
    if (!is_list(y) || item_type(x) < TYPE_SHORT || item_type(x) > TYPE_FLOAT)
        raise_error("type", "sv cannot join a %s by a %s", value_kind(y), value_kind(x));
    return apply2(query_value("{{z+x*y}/[0;x;y]}"), x, y);
}

static struct value *md5(struct value *x)
{
    if (x->type != TYPE_CHAR)
        raise_error("type", "md5 needs a string, not a %s", value_kind(x));
    struct value *digest = vector_new(TYPE_BYTE, 16);
    GChecksum *checksum = g_checksum_new(G_CHECKSUM_MD5);
    g_checksum_update(checksum, x->bytes, x->count);
    g_checksum_get_digest(checksum, digest->bytes, &(gsize){16});
    g_checksum_free(checksum);
    return digest;
}

static struct value *fixed_places(struct value *places, struct value *x)
{
    int64_t digits = as_count(places, "the number of decimal places");
    if (!is_atom(x) || item_type(x) > TYPE_FLOAT || item_type(x) == TYPE_GUID || digits < 0 ||
        digits > 30)
        raise_error("type", ".Q.f takes 0 to 30 places and one number; use each for a list");
    if (!isfinite(float_at(x, 0)))
        return item_string(x, 0);
    char text[400];
    return vector_from(TYPE_CHAR, text,
                       g_snprintf(text, sizeof text, "%.*f", (int)digits, float_at(x, 0)));
}

static struct value *console_text(struct value *x)
{
    struct output *out = output_in_memory();
    print_console(out, x, (struct screen){25, 80});
    return vector_from(TYPE_CHAR, out->start, output_held(out));
}

BUILTINS(string_builtins) = {
    {".Q.f", .binary = fixed_places},
    {".Q.s", .unary = console_text},
    {".Q.s1", .unary = value_literal},
    {"like", .binary = like},
    {"lower", .call = call_case, .rank = 1},
    {"ltrim", .call = call_trim, .rank = 1, .code = TRIM_LEFT},
    {"md5", .unary = md5},
    {"rtrim", .call = call_trim, .rank = 1, .code = TRIM_RIGHT},
    {"ss", .binary = ss},
    {"ssr", .call = call_ssr, .rank = 3},
    {"string", .unary = string},
    {"sv", .binary = sv},
    {"trim", .call = call_trim, .rank = 1, .code = TRIM_BOTH},
    {"upper", .call = call_case, .rank = 1, .code = true},
    {"vs", .binary = vs},
    {0},
};
