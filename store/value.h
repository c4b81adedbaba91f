/* store/value.h - q's values, under q's own type codes.
 *
 * Ownership and errors are as in store/statement.h: a new value is in the pool, arguments are
 * borrowed, containers hold their own references, and nothing here gives NULL unless it says so.
 * Fill a value before anything else sees it; from then on it never changes, and any thread may
 * read, retain or release it. */
#pragma once

#include "store/statement.h"
#include "store/symbols.h"
#include "store/types.h"

/* Lists within lists. No value is deeper, so recursion over one needs no check of its own. */
#define VALUE_DEPTH_MAX 200

/* Below these come the types of store/types.h: negative for an atom, TYPE_ANY for a general list.
 */
enum {
    VALUE_TABLE = 98,
    VALUE_DICT = 99, /* A keyed table is one whose keys and values are tables. */
    VALUE_LAMBDA = 100,
    VALUE_UNARY = 101, /* The generic null is one. */
    VALUE_OPERATOR = 102,
    VALUE_ITERATOR = 103,
    VALUE_PROJECTION = 104,
    VALUE_COMPOSITION = 105,
    VALUE_EACH = 106,
    VALUE_OVER = 107,
    VALUE_SCAN = 108,
    VALUE_PRIOR = 109,
    VALUE_EACH_RIGHT = 110,
    VALUE_EACH_LEFT = 111,
    /* These two are never in a result. */
    VALUE_STORED = 120, /* A stored table, not yet read. */
    VALUE_HOLD = 121,   /* Keeps something of another layer's open. */
};

struct builtin;
struct stored_table;

struct value {
    _Atomic uint32_t references; /* 0 in a static value. */
    int8_t type;
    char attribute; /* 's', 'u', 'p', 'g' or 0. A dictionary with 's' is a step dictionary. */
    _Atomic uint8_t depth;
    /* What q's `count` gives: rows for a table, 1 for an atom or function. The maker of a simple
     * vector may lower it. */
    int64_t count;
    union {
        void *data; /* An atom reads as a vector of one. */
        uint8_t *bytes;
        char *chars; /* Not NUL-terminated. */
        int16_t *shorts;
        int32_t *ints;
        int64_t *longs;
        float *reals;
        double *floats;
        symbol_id *symbols;
        struct value **items; /* Of a general list. Write them with list_set(). */
        struct value *keys;   /* Of a dictionary. */
        struct value *names;  /* Of a table: a symbol vector. */
        const struct builtin *builtin;
        struct stored_table *stored;
    };
    union {
        struct value *owner;   /* Keeps a borrowed vector's data, or a stored table, alive. */
        struct value *values;  /* Of a dictionary. */
        struct value *columns; /* Of a table: a general list. */
        /* A general list. Lambda: its text, code and namespace. Projection: the function, then the
         * arguments. Composition: the functions, last applied first. Iterated: the operand. */
        struct value *parts;
    };
    size_t size; /* Of the block that holds this header and any data of its own. */
    uint32_t ticket;
};

extern struct value generic_null; /* `::` */
extern struct value elided;       /* A projection's missing argument. Also a VALUE_UNARY. */

static inline bool is_atom(const struct value *v) /* Of a simple type. */
{
    return v->type < 0;
}

static inline bool is_vector(const struct value *v) /* Of a simple type. */
{
    return v->type > 0 && v->type < TYPE_COUNT;
}

static inline bool is_list(const struct value *v) /* Simple or general. */
{
    return v->type >= 0 && v->type < TYPE_COUNT;
}

static inline bool is_function(const struct value *v)
{
    return v->type >= VALUE_LAMBDA && v->type <= VALUE_EACH_LEFT;
}

static inline bool is_keyed_table(const struct value *v)
{
    return v->type == VALUE_DICT && v->keys->type == VALUE_TABLE && v->values->type == VALUE_TABLE;
}

/* Of an atom or a list. */
static inline enum type item_type(const struct value *v)
{
    return v->type < 0 ? -v->type : v->type;
}

/* Both accept NULL. Needed only to keep a value outside the pool and outside any other value. */
struct value *value_retain(struct value *value);
void value_release(struct value *value);

/* Items are left for the caller to fill, but TYPE_ANY gives list_new(). */
struct value *vector_new(enum type type, int64_t count);
struct value *vector_from(enum type type, const void *data, int64_t count); /* Copies. */
/* `data` stays valid for as long as `owner`, a vector or a hold, lives. */
struct value *vector_borrow(enum type type, const void *data, int64_t count, struct value *owner);
struct value *string_from(const char *text);

struct value *atom_from(enum type type, const void *data);
struct value *atom_null(enum type type);
/* Of any type that is stored as a whole number, booleans, chars and symbol ids included. NULL_LONG
 * becomes the type's null. */
struct value *atom_integer(enum type type, int64_t n);
struct value *atom_boolean(bool b);
struct value *atom_long(int64_t n);
struct value *atom_float(double f);
struct value *atom_symbol(symbol_id id);
/* Item `index` of an atom or vector of such a type. A null becomes NULL_LONG. */
int64_t integer_at(const struct value *v, int64_t index);
/* Of any numeric or temporal type. A null becomes NaN. */
double float_at(const struct value *v, int64_t index);
/* Interns users' text, up to its first NUL. */
symbol_id symbol_from(const char *text, size_t length);

/* A general list of generic nulls. Several threads may set different items at once. */
struct value *list_new(int64_t count);
void list_set(struct value *list, int64_t index, struct value *item);
struct value *list_from(struct value *const *items, int64_t count);
#define list_of(...) \
    list_from((struct value *[]){__VA_ARGS__}, COUNT_OF(((struct value *[]){__VA_ARGS__})))
/* As q keeps it: atoms of one type make a vector, and like dictionaries a table. */
struct value *list_collapse(struct value *list);

/* Both check types and lengths. */
struct value *dict_new(struct value *keys, struct value *values);
struct value *table_new(struct value *names, struct value *columns);
/* NULL if there is none of that name. */
struct value *table_column(const struct value *table, symbol_id name);
/* A keyed table's keys, then its values, as one table. Gives any other value back. */
struct value *table_unkey(struct value *table);
/* Makes keys of the first `key_count` columns. */
struct value *table_key(struct value *table, int64_t key_count);

/* Of a list, or a table's row as a dictionary. `index` is in range. An atom gives itself. */
struct value *value_item(struct value *value, int64_t index);
/* Of a list, table or dictionary, in range. Long runs are borrowed rather than copied. */
struct value *value_slice(struct value *value, int64_t first, int64_t count);
/* The same data under another attribute, which is not checked. */
struct value *value_with_attribute(struct value *value, char attribute);
/* q's `~`: tolerant of floats, blind to attributes. */
bool value_match(const struct value *a, const struct value *b);
/* For messages: "long atom", "symbol list", "keyed table". */
const char *value_kind(const struct value *value);

/* A value of a type from VALUE_LAMBDA up. */
struct value *value_wrap(int type, void *data, struct value *parts);
/* Calls release(object) when the last reference goes, or at once if this raises. It keeps `owner`,
 * which may be NULL, alive until then. */
struct value *hold_new(void (*release)(void *object), void *object, struct value *owner);
/* Memory that lasts as a new value does, and is charged like one. Aligned to 16. */
void *scratch_new(size_t count, size_t width);
void *scratch_zeroed(size_t count, size_t width);

/* An equal value that pins no snapshot, nor a much larger vector. */
struct value *value_own(struct value *value);
/* Its bytes with nothing shared. Stops counting soon after `limit`. */
size_t value_size(const struct value *value, size_t limit);
