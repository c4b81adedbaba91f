/* store/query/apply.c - calls of every kind of function, and builtins on nested arguments. */
#include <inttypes.h>

#include "store/query/builtins.h"
#include "store/query/comparisons.h"
#include "store/query/index.h"
#include "store/query/kernels/aggregates.h"
#include "store/query/lists.h"
#include "store/query/parser.h"
#include "store/query/run.h"
#include "store/query/tables.h"

static struct value *call_builtin(const struct builtin *builtin, struct value **arguments,
                                  size_t count);

static bool is_simple(const struct value *value)
{
    return is_atom(value) || is_vector(value);
}

static _Noreturn void raise_not_for(const struct builtin *builtin, const struct value *value)
{
    raise_error("type", "%s does not apply to a %s", builtin->name, value_kind(value));
}

/* Calls the builtin on each item of the arguments from `first` on, whose atoms go with all. */
static struct value *call_on_items(const struct builtin *builtin, struct value **arguments,
                                   size_t count, size_t first)
{
    int64_t length = common_length(arguments + first, count - first);
    struct collector results = collector_start(length);
    struct value *items[ARGUMENTS_MAX];
    for (int64_t i = 0; i < length; i++) {
        for (size_t a = 0; a < count; a++)
            items[a] = a < first ? arguments[a] : value_item(arguments[a], i);
        collect(&results, call_builtin(builtin, items, count));
    }
    return collector_finish(&results);
}

static struct value *as_columns(struct value *table)
{
    return dict_new(table->names, table->columns);
}

/* Keys on one side only keep their values, as if the other side held the operator's identity. */
static struct value *call_on_two_dicts(const struct builtin *builtin, struct value *x,
                                       struct value *y)
{
    if (is_keyed_table(x) && is_keyed_table(y) && strcmp(builtin->name, "^") == 0)
        return call2("ujf", x, y);
    struct value *keys = call1("distinct", join(x->keys, y->keys));
    struct value *sides[] = {index_at(x, keys), index_at(y, keys)};
    if (builtin->name[1] || !strchr("+-*%&|^", builtin->name[0]))
        return dict_new(keys, call_builtin(builtin, sides, 2));
    struct value *in_x = call2("<", find_items(x->keys, keys), atom_long(x->count));
    struct value *in_y = call2("<", find_items(y->keys, keys), atom_long(y->count));
    struct value *both = call1("where", call2("&", in_x, in_y));
    struct value *only_y = call1("where", call1("not", in_x));
    struct value *added = gather(sides[1], only_y);
    if (strchr("-%", builtin->name[0]))
        added = call1(builtin->name[0] == '-' ? "neg" : "reciprocal", added);
    struct value *shared[] = {gather(sides[0], both), gather(sides[1], both)};
    struct value *only_x = call1("where", call1("not", in_y));
    struct value *kept = gather(sides[0], only_x);
    if (builtin->name[0] == '%')
        kept = call2("%", kept, atom_long(1));
    struct value *parts[] = {call_builtin(builtin, shared, 2), kept, added};
    struct value *order = call1("iasc", join_all((struct value *[]){both, only_x, only_y}, 3));
    return dict_new(keys, gather(join_all(parts, 3), order));
}

static struct value *call_atomic(const struct builtin *builtin, struct value **arguments,
                                 size_t count)
{
    struct value *dict = NULL, *table = NULL, *inner[ARGUMENTS_MAX];
    for (size_t a = 0; a < count; a++) {
        if (is_function(arguments[a]))
            raise_not_for(builtin, arguments[a]);
        if (arguments[a]->type == VALUE_TABLE)
            table = arguments[a];
    }
    for (size_t a = 0; a < count; a++) {
        struct value *argument = arguments[a];
        if (argument->type == VALUE_TABLE)
            argument = as_columns(argument);
        else if (table && is_list(argument)) /* A list goes with the rows. */
            argument = dict_new(table->names, take(table->names->count, list_of(argument)));
        if (argument->type == VALUE_DICT && dict && !value_match(dict->keys, argument->keys)) {
            dict = call_on_two_dicts(builtin, dict, argument);
            return table ? flip(dict) : dict;
        }
        if (argument->type == VALUE_DICT)
            dict = argument;
        inner[a] = argument->type == VALUE_DICT ? argument->values : argument;
    }
    if (!dict)
        return call_on_items(builtin, arguments, count, 0);
    dict = dict_new(dict->keys, call_builtin(builtin, inner, count));
    return table ? flip(dict) : dict;
}

/* A general list of atoms of several types, as a vector of the one that holds them all. */
static struct value *widened(const struct builtin *builtin, struct value *list)
{
    int widest = 0;
    for (int64_t i = 0; i < list->count; i++) {
        if (!is_atom(list->items[i]) || list->items[i]->type == -TYPE_SYMBOL)
            raise_not_for(builtin, list);
        widest = MAX(widest, -list->items[i]->type);
    }
    return widest ? call2("$", atom_integer(TYPE_SHORT, widest), list) : vector_new(TYPE_LONG, 0);
}

/* A UNIFORM or AGGREGATE builtin goes down the columns of tables and of lists of lists. */
static struct value *call_on_columns(const struct builtin *builtin, struct value **arguments,
                                     size_t count)
{
    bool is_uniform = builtin->flags & UNIFORM;
    size_t first = is_uniform ? count - 1 : 0;
    struct value *shape = NULL, *inner[ARGUMENTS_MAX];
    for (size_t a = 0; a < count; a++) {
        struct value *argument = inner[a] = arguments[a];
        if (is_function(argument) || (a < first && !is_list(argument) && !is_atom(argument)))
            raise_not_for(builtin, argument);
        if (a >= first && !is_simple(argument) && (!shape || argument->type > shape->type))
            shape = argument;
    }
    if (!shape)
        raise_not_for(builtin, arguments[0]);
    if (shape->type == VALUE_DICT) {
        for (size_t a = first; a < count; a++)
            inner[a] = inner[a]->type == VALUE_DICT ? inner[a]->values : inner[a];
        struct value *result = call_builtin(builtin, inner, count);
        return is_uniform ? dict_new(shape->keys, result) : result;
    }
    struct value *folded = shape->type == TYPE_ANY ? fold_nested(builtin, shape) : NULL;
    if (folded)
        return folded;
    bool is_nested = false;
    for (int64_t i = 0; shape->type == TYPE_ANY && i < shape->count; i++)
        is_nested |= is_list(shape->items[i]);
    if (shape->type == TYPE_ANY && !is_nested) {
        for (size_t a = first; a < count; a++)
            inner[a] = inner[a] == shape ? widened(builtin, shape) : inner[a];
        return is_uniform && !shape->count ? shape : call_builtin(builtin, inner, count);
    }
    struct value *across = is_nested ? flip(shape) : shape->columns;
    for (size_t a = first; a < count; a++)
        inner[a] = inner[a] == shape               ? across
                   : inner[a]->type == VALUE_TABLE ? inner[a]->columns
                   : is_simple(inner[a])           ? take(across->count, list_of(inner[a]))
                                                   : flip(inner[a]);
    struct value *result = call_on_items(builtin, inner, count, first);
    if (!is_nested)
        result = dict_new(shape->names, result);
    return is_uniform ? flip(result) : result;
}

static struct value *call_builtin(const struct builtin *builtin, struct value **arguments,
                                  size_t count)
{
    if (builtin->flags & (ATOMIC | UNIFORM | AGGREGATE)) {
        for (size_t a = 0; a < count; a++) {
            if (is_simple(arguments[a]) ||
                (builtin->flags & TAKES_LISTS && arguments[a]->type == TYPE_ANY))
                continue;
            statement_check();
            return builtin->flags & ATOMIC ? call_atomic(builtin, arguments, count)
                                           : call_on_columns(builtin, arguments, count);
        }
        if (count == 2 && builtin->flags & ATOMIC &&
            item_type(arguments[0]) != item_type(arguments[1]))
            refuse_symbols_with_text(arguments[0], arguments[1]);
        if (count > 1 && !(builtin->flags & UNIFORM))
            common_length(arguments, count);
    }
    if (builtin->call)
        return builtin->call(builtin, arguments, count);
    if (builtin->source)
        return call_lambda(builtin_definition(builtin), arguments, count);
    assert(count == 1 ? builtin->unary != NULL : count == 2 && builtin->binary);
    return count == 1 ? builtin->unary(arguments[0]) : builtin->binary(arguments[0], arguments[1]);
}

static _Noreturn void raise_rank(const char *name, size_t most, size_t count)
{
    raise_error("rank", "%s takes %zu argument%s, not %zu", name, most, most == 1 ? "" : "s",
                count);
}

static struct value *apply_builtin(const struct builtin *builtin, struct value **arguments,
                                   size_t count)
{
    size_t most = builtin->binary ? 2 : builtin->unary ? 1 : MAX(builtin->rank, builtin->rank_max);
    if (count > most && most != UINT8_MAX)
        raise_rank(builtin->name, most, count);
    struct value *few[ARGUMENTS_MAX];
    struct value **ready = count > ARGUMENTS_MAX ? scratch_new(count, sizeof *ready) : few;
    for (size_t a = 0; a < count; a++)
        ready[a] = builtin->flags & TAKES_STORED ? arguments[a] : loaded(arguments[a]);
    return call_builtin(builtin, ready, count);
}

struct value *projection_new(struct value *function, struct value **arguments, size_t count)
{
    struct value *parts = list_new(count + 1);
    list_set(parts, 0, function);
    for (size_t a = 0; a < count; a++)
        list_set(parts, a + 1, stored_detach(arguments[a]));
    return value_wrap(VALUE_PROJECTION, NULL, parts);
}

static struct value *apply_projection(const struct value *parts, struct value **arguments,
                                      size_t count)
{
    size_t held = parts->count - 1, used = 0, total = 0;
    struct value *few[2 * ARGUMENTS_MAX];
    struct value **all =
        held + count > COUNT_OF(few) ? scratch_new(held + count, sizeof *all) : few;
    for (; total < held; total++) {
        struct value *part = parts->items[total + 1];
        all[total] = part == &elided && used < count ? arguments[used++] : stored_attach(part);
    }
    while (used < count)
        all[total++] = arguments[used++];
    return apply(parts->items[0], all, total);
}

struct value *function_bind(struct value *function)
{
    if (function->type < VALUE_LAMBDA || function->type > VALUE_ITERATOR || function->data ||
        !function->parts)
        return function;
    const struct value *parts = function->parts, *text = parts->items[0];
    if (function->type == VALUE_LAMBDA) {
        symbol_id space = parts->count > 2 ? parts->items[2]->symbols[0] : SYMBOL_NULL;
        struct value *dotted = join(string_from("."), string_from(symbol_text(space)));
        const struct node *node = parse_text(
            text->chars, text->count, space ? symbol_from(dotted->chars, dotted->count) : space);
        /* A builtin that is no primitive of q's travels as its name. */
        struct value *bound = node->kind == NODE_NAME ? shadowable_named(node->name) : node->value;
        if (!bound || !is_function(bound))
            raise_error("type", "the text of this function is not a lambda");
        return bound;
    }
    symbol_id name = symbol_from(text->chars, text->count);
    if (!keyword_named(name))
        raise_error("nyi", "the primitive %s is not supported", symbol_text(name));
    return keyword_named(name);
}

size_t function_rank(struct value *function)
{
    if (!is_function(function))
        return 1;
    function = function_bind(function);
    if (function->type == VALUE_LAMBDA)
        return ((const struct lambda *)function->data)->rank;
    if (function->type <= VALUE_ITERATOR)
        return function->builtin ? builtin_rank(function->builtin) : 1;
    const struct value *parts = function->parts;
    switch (function->type) {
    case VALUE_PROJECTION: {
        size_t rank = MAX(function_rank(parts->items[0]), (size_t)parts->count - 1);
        for (int64_t i = 1; i < parts->count; i++)
            rank -= parts->items[i] != &elided;
        return MAX(rank, 1);
    }
    case VALUE_COMPOSITION:
        return function_rank(parts->items[parts->count - 1]);
    case VALUE_EACH_LEFT:
    case VALUE_EACH_RIGHT:
        return 2;
    default: {
        size_t rank = function_rank(parts->items[0]);
        return function->type == VALUE_EACH || rank > 2 ? rank : 1;
    }
    }
}

static struct value *apply_data(struct value *data, struct value **arguments, size_t count)
{
    bool is_name = data->type == -TYPE_SYMBOL;
    if (is_name)
        data = global_get(data->symbols[0]);
    if (is_name && data->type == VALUE_DICT && is_atom(arguments[0])) { /* `. `trade */
        data = stored_attach(index_at(data, arguments[0]));
        return count == 1 ? data : index_at_depth(data, arguments + 1, count - 1);
    }
    const struct session_options *options = evaluation.run ? &evaluation.run->session->options : 0;
    if (is_atom(data) && is_whole(data) && count == 1 && options && options->write_to_handle) {
        need_own_thread("a handle");
        options->write_to_handle(options->host, integer_at(data, 0), loaded(arguments[0]));
        return &generic_null;
    }
    if (is_atom(data) && is_whole(data) && arguments[0]->type == TYPE_CHAR)
        raise_error("nyi", "writing to a handle is not supported: a query has no console, files "
                           "or connections");
    return index_at_depth(data, arguments, count);
}

struct value *apply(struct value *function, struct value **arguments, size_t count)
{
    statement_check();
    if (!is_function(function))
        return apply_data(function, arguments, count);
    function = function_bind(function);
    if (function->type == VALUE_PROJECTION)
        return apply_projection(function->parts, arguments, count);
    bool is_partial = count < function_rank(function);
    for (size_t a = 0; a < count; a++)
        is_partial |= arguments[a] == &elided;
    if (function->type == VALUE_LAMBDA && count > ((struct lambda *)function->data)->rank_max)
        raise_rank("this function", function_rank(function), count);
    if (is_partial)
        return projection_new(function, arguments, count);
    if (function->type == VALUE_LAMBDA)
        return call_lambda(function, arguments, count);
    if (function->type > VALUE_COMPOSITION)
        return apply_iterated(function, arguments, count);
    if (function->type == VALUE_COMPOSITION) {
        const struct value *parts = function->parts;
        struct value *result = apply(parts->items[parts->count - 1], arguments, count);
        for (int64_t i = parts->count - 2; i >= 0; i--)
            result = apply1(parts->items[i], result);
        return result;
    }
    if (function->builtin)
        return apply_builtin(function->builtin, arguments, count);
    if (count > 1)
        raise_rank("::", 1, count);
    return arguments[0];
}

struct value *apply1(struct value *function, struct value *x)
{
    return apply(function, &x, 1);
}

struct value *apply2(struct value *function, struct value *x, struct value *y)
{
    return apply(function, (struct value *[]){x, y}, 2);
}

static struct value *need_builtin(const char *name)
{
    struct value *builtin = builtin_named(name);
    if (!builtin)
        raise_error("nyi", "%s is not supported", name);
    return builtin;
}

struct value *call1(const char *name, struct value *x)
{
    size_t mark = pool_mark();
    return pool_keep(mark, apply1(need_builtin(name), x));
}

struct value *call2(const char *name, struct value *x, struct value *y)
{
    size_t mark = pool_mark();
    return pool_keep(mark, apply2(need_builtin(name), x, y));
}

struct attempt {
    struct value *function, **arguments, *result;
    size_t count;
};

static void attempt_call(void *context)
{
    struct attempt *attempt = context;
    attempt->result = apply(attempt->function, attempt->arguments, attempt->count);
}

struct value *apply_trapped(struct value *function, struct value **arguments, size_t count,
                            struct value *handler)
{
    struct attempt attempt = {function, arguments, NULL, count};
    struct evaluation before = evaluation;
    struct query_error error;
    if (protect(attempt_call, &attempt, &error))
        return attempt.result;
    if (error.is_final)
        raise_again(&error);
    evaluation = before;
    return is_function(handler) ? apply1(handler, string_from(error.name)) : handler;
}
