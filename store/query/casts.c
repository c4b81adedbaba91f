#include "store/query/casts.h"

#include "base/clock.h"
#include "store/query/kernels.h"
#include "store/query/lists.h"
#include "store/query/literals.h"
#include "store/query/run.h"
#include "store/query/strings.h"

enum part { PART_YEAR, PART_MM, PART_DD, PART_WEEK, PART_HH, PART_UU, PART_SS, PART_NONE };

static enum part part_named(const char *name)
{
    static const char *const names[] = {"year", "mm", "dd", "week", "hh", "uu", "ss"};
    enum part part = 0;
    while (part < PART_NONE && strcmp(names[part], name) != 0)
        part++;
    return part;
}

bool is_temporal_field(const char *name)
{
    return part_named(name) != PART_NONE || type_from_name(name) >= TYPE_TIMESTAMP;
}

bool is_cast_name(const char *name)
{
    return part_named(name) != PART_NONE || type_from_name(name) != TYPE_ANY ||
           strcmp(name, "sym") == 0;
}

/* An atom if x is one, and else a vector as long as x. */
static struct value *shaped_like(const struct value *x, enum type type)
{
    return is_atom(x) ? atom_null(type) : vector_new(type, x->count);
}

static struct value *cast_simple(struct value *x, int type)
{
    if ((int)item_type(x) == type)
        return x;
    struct value *result = shaped_like(x, type);
    if (x->count && (type == TYPE_SYMBOL || item_type(x) == TYPE_SYMBOL ||
                     !convert_items(type, item_type(x), result->data, x->data, x->count)))
        raise_error("type", "a %s cannot be cast to %s%s", value_kind(x), type_info[type].name,
                    type == TYPE_SYMBOL ? "; use `$string x" : "");
    return result;
}

struct value *cast_to(enum type type, struct value *x)
{
    return x->type == TYPE_ANY && !x->count ? vector_new(type, 0)
                                            : map_leaves(x, cast_simple, type, "a cast");
}

static int32_t part_of(enum part part, int32_t n)
{
    switch (part) {
    case PART_YEAR:
        return date_to_civil(n).year;
    case PART_MM:
        return date_to_civil(n).month;
    case PART_DD:
        return date_to_civil(n).day;
    case PART_WEEK: /* Its Monday. Day 2 was one. */
        return n - ((n - 2) % 7 + 7) % 7;
    case PART_HH:
        return n / 3600;
    default:
        return part == PART_UU ? n / 60 % 60 : n % 60;
    }
}

static struct value *cast_part(struct value *x, int part)
{
    enum type from = item_type(x);
    bool of_date = part <= PART_WEEK;
    if (from < TYPE_TIMESTAMP || (of_date && from >= TYPE_TIMESPAN))
        raise_error("type", "a %s has no such part", value_kind(x));
    struct value *whole = cast_simple(x, of_date ? TYPE_DATE : TYPE_SECOND);
    struct value *result = shaped_like(x, part == PART_WEEK ? TYPE_DATE : TYPE_INT);
    for (int64_t i = 0; i < x->count; i++) {
        int32_t n = whole->ints[i];
        bool is_wild = n == NULL_INT || (of_date && (n > 100000000 || n < -100000000));
        result->ints[i] = i && n == whole->ints[i - 1] ? result->ints[i - 1]
                          : is_wild                    ? NULL_INT
                                                       : part_of(part, n);
    }
    return result;
}

static struct value *parse_string(struct value *x, int type)
{
    if (type == TYPE_SYMBOL && item_type(x) == TYPE_SYMBOL)
        return x;
    if (item_type(x) != TYPE_CHAR)
        raise_error("type", "only a string can be read as a %s, not a %s%s", type_info[type].name,
                    value_kind(x), type == TYPE_SYMBOL ? "; use `$string x" : "");
    if (type == TYPE_SYMBOL) {
        bool is_padded = x->count && (x->chars[0] == ' ' || x->chars[x->count - 1] == ' ');
        struct value *trimmed = is_padded ? trim_string(x, TRIM_BOTH) : x;
        return atom_symbol(symbol_from(trimmed->chars, trimmed->count));
    }
    alignas(8) uint8_t item[16];
    if (!item_from_text(type, x->chars, x->count, item))
        return atom_null(type);
    return atom_from(type, item);
}

static struct value *parse_strings(enum type type, struct value *x)
{
    return x->type == TYPE_ANY && !x->count ? vector_new(type, 0)
                                            : map_leaves(x, parse_string, type, "a cast");
}

static struct value *pad(struct value *x, int width)
{
    if (item_type(x) != TYPE_CHAR)
        raise_error("type",
                    "a long on the left of $ pads a string, not a %s; cast with a short, "
                    "a letter or a name",
                    value_kind(x));
    struct value *padded = vector_new(TYPE_CHAR, abs(width));
    int64_t kept = MIN(padded->count, x->count);
    memset(padded->data, ' ', padded->count);
    if (kept)
        memcpy(padded->chars + (width < 0 ? padded->count - kept : 0),
               x->chars + (width < 0 ? x->count - kept : 0), kept);
    return padded;
}

static struct value *cast_by_name(const char *name, struct value *x)
{
    if (!*name)
        return parse_strings(TYPE_SYMBOL, x);
    if (part_named(name) != PART_NONE)
        return map_leaves(x, cast_part, part_named(name), name);
    if (strcmp(name, "sym") == 0) /* An HDB's own enumeration, which reads as plain symbols. */
        return cast_to(TYPE_SYMBOL, x);
    if (!type_from_name(name))
        raise_error("nyi",
                    "`%s is not a type, and enumerations are not supported: use plain "
                    "symbols",
                    name);
    return cast_to(type_from_name(name), x);
}

static struct value *cast(struct value *how, struct value *x)
{
    if (item_type(how) == TYPE_FLOAT ||
        (how->type == TYPE_ANY && how->count && how->items[0]->type == TYPE_FLOAT))
        return call2("mmu", how, x);
    if (is_list(how))
        return apply2(call1("'", builtin_named("$")), how, x);
    if (how->type == -TYPE_SYMBOL)
        return cast_by_name(symbol_text(how->symbols[0]), x);
    if (how->type == -TYPE_LONG || how->type == -TYPE_INT) {
        int64_t width = as_count(how, "a width");
        if (width > INT32_MAX || width < -INT32_MAX)
            raise_error("limit", "a string cannot be padded to that width");
        return map_leaves(x, pad, width, "padding");
    }
    int code = -TYPE_COUNT;
    if (how->type == -TYPE_SHORT)
        code = how->shorts[0];
    else if (how->type == -TYPE_CHAR && *how->chars == '*')
        code = 0;
    else if (how->type == -TYPE_CHAR && type_from_letter(g_ascii_tolower(*how->chars)))
        code = (int)type_from_letter(g_ascii_tolower(*how->chars)) *
               (g_ascii_isupper(*how->chars) ? -1 : 1);
    if (!code)
        return x;
    if (!type_is_simple(abs(code)))
        raise_error("type", "the left of $ does not name a type");
    return code < 0 ? parse_strings(-code, x) : cast_to(code, x);
}

BUILTINS(cast_builtins) = {
    {"$", .binary = cast},
    {0},
};
