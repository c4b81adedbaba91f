/* store/query/iterators.c - each, over, scan and their kin. */
#include <math.h>

#include "base/threads.h"
#include "store/query/index.h"
#include "store/query/lists.h"
#include "store/query/parser.h"
#include "store/query/run.h"

static struct value *iterated(int type, struct value *operand)
{
    return value_wrap(type, NULL, list_of(operand));
}

static bool is_operator(const struct value *function, const char *any_of)
{
    if (function->type != VALUE_OPERATOR || !function->builtin)
        return false;
    const char *name = function->builtin->name;
    return strspn(name, any_of) == strlen(name);
}

/* These give the same for whole vectors as for their items one by one. */
static bool is_vectorised(const struct value *function)
{
    return is_operator(function, "+-*%&|=<>^");
}

static bool is_itemwise_node(const struct node *node, size_t parameters)
{
    if (node->kind == NODE_CONSTANT)
        return is_atom(node->value);
    if (node->kind == NODE_NAME)
        return node->slot != NO_SLOT && (size_t)node->slot < parameters;
    const struct builtin *builtin = node_builtin(node);
    bool holds = builtin ? builtin->flags & ATOMIC && node->count == builtin->rank
                         : node->kind == NODE_SEQUENCE && node->count == 1;
    for (size_t i = 0; holds && i < node->count; i++)
        holds = is_itemwise_node(node->arguments[i], parameters);
    return holds;
}

/* Likewise a lambda such as {x*1+y}, which has only such functions, its arguments and atoms. */
static bool is_itemwise(const struct value *function, size_t count)
{
    const struct lambda *lambda = function->type == VALUE_LAMBDA ? function->data : NULL;
    return lambda && count >= lambda->rank && is_itemwise_node(lambda->body, count);
}

struct mapping {
    struct value *function;
    struct value *arguments[ARGUMENTS_MAX];
    size_t count;
    unsigned whole; /* A bit for each argument that is not taken apart. */
    int64_t length;
    size_t tasks;
    struct value *results;
};

static struct value *map_item(const struct mapping *mapping, int64_t index)
{
    struct value *items[ARGUMENTS_MAX];
    for (size_t a = 0; a < mapping->count; a++)
        items[a] = mapping->whole >> a & 1 ? mapping->arguments[a]
                                           : value_item(mapping->arguments[a], index);
    return apply(mapping->function, items, mapping->count);
}

static void map_share(void *context, size_t task, size_t lane)
{
    (void)lane;
    const struct mapping *mapping = context;
    size_t mark = pool_mark();
    int64_t end = mapping->length * (task + 1) / mapping->tasks;
    for (int64_t i = mapping->length * task / mapping->tasks; i < end; i++) {
        list_set(mapping->results, i, loaded(map_item(mapping, i)));
        pool_drain(mark);
    }
}

static struct value *map(struct value *function, struct value **arguments, size_t count,
                         unsigned whole, bool in_parallel)
{
    struct mapping mapping = {.function = function_bind(function), .count = count, .whole = whole};
    struct value *dict = NULL, *lists[ARGUMENTS_MAX];
    size_t list_count = 0;
    for (size_t a = 0; a < count; a++) {
        struct value *argument = arguments[a];
        if (!(whole >> a & 1)) {
            argument = loaded(argument);
            if (argument->type == VALUE_DICT) {
                dict = dict ? dict : argument;
                argument = value_match(dict->keys, argument->keys) ? argument->values
                                                                   : index_at(argument, dict->keys);
            }
            lists[list_count++] = argument;
        }
        mapping.arguments[a] = argument;
    }
    mapping.length = common_length(lists, list_count);
    if (mapping.length < 0)
        return apply(function, mapping.arguments, count);
    bool at_once = mapping.length > 1 && is_itemwise(mapping.function, count);
    for (size_t a = 0; a < count; a++)
        at_once &=
            is_atom(mapping.arguments[a]) || (is_vector(mapping.arguments[a]) && !(whole >> a & 1));
    struct value *results;
    if (at_once) {
        results = apply(mapping.function, mapping.arguments, count);
        results =
            is_atom(results) ? take(mapping.length, results) : value_with_attribute(results, 0);
    } else if (in_parallel && mapping.length > 1) {
        mapping.results = list_new(mapping.length);
        mapping.tasks = MIN((size_t)mapping.length, 64 * threads_count());
        evaluate_parallel(mapping.tasks, map_share, &mapping);
        results = list_collapse(mapping.results);
    } else {
        struct collector collector = collector_start(mapping.length);
        for (int64_t i = 0; i < mapping.length; i++)
            collect(&collector, map_item(&mapping, i));
        results = collector_finish(&collector);
    }
    return dict ? dict_new(dict->keys, results) : results;
}

/* 0 1 0'[x;y] takes each item from the argument that it numbers. */
static struct value *choose_case(struct value *cases, struct value **arguments, size_t count)
{
    struct collector results = collector_start(cases->count);
    for (int64_t i = 0; i < cases->count; i++) {
        uint64_t chosen = integer_at(cases, i);
        if (chosen >= count)
            raise_error("index", "a case is not the number of an argument");
        struct value *source = loaded(arguments[chosen]);
        collect(&results, has_items(source) ? index_at(source, atom_long(i)) : source);
    }
    return collector_finish(&results);
}

static struct value *each(struct value *function, struct value **arguments, size_t count)
{
    if (count > 1 && is_vector(function) && is_whole(function))
        return choose_case(function, arguments, count);
    if (count == 2 && is_vectorised(function) && is_vector(arguments[0]) && is_vector(arguments[1]))
        return apply(function, arguments, count);
    if (count == 1 && function == builtin_named("count") && arguments[0]->type == TYPE_ANY &&
        arguments[0]->count) {
        struct value *counts = vector_new(TYPE_LONG, arguments[0]->count);
        for (int64_t i = 0; i < counts->count; i++)
            counts->longs[i] = arguments[0]->items[i]->count;
        return counts;
    }
    if (count == 2 && is_operator(function, ",") && arguments[0]->type == VALUE_TABLE &&
        arguments[1]->type == VALUE_TABLE) {
        struct value *columns = join(call1("flip", arguments[0]), call1("flip", arguments[1]));
        return table_new(columns->keys, columns->values);
    }
    return map(function, arguments, count, 0, false);
}

/* What stands before the first item, when nothing is given. */
static struct value *prior_seed(const struct value *function, struct value *list)
{
    if (is_operator(function, "+-*%") && is_vector(list) && list->type != TYPE_SYMBOL) {
        struct value *identity = atom_boolean(is_operator(function, "*%"));
        return list->type > TYPE_FLOAT ? identity
                                       : call2("$", atom_integer(TYPE_SHORT, list->type), identity);
    }
    if (is_operator(function, "+-*%"))
        return atom_boolean(is_operator(function, "*%"));
    if (is_operator(function, "&|"))
        return value_item(list, 0);
    return is_operator(function, ",") ? list_new(0) : null_item(list);
}

static struct value *each_prior(struct value *function, struct value *seed, struct value *list)
{
    if (list->type == VALUE_DICT)
        return dict_new(list->keys, each_prior(function, seed, list->values));
    if (!has_items(list))
        return seed ? apply2(function, list, seed) : list;
    if (!list->count)
        return list;
    struct value *first =
        loaded(apply2(function, value_item(list, 0), seed ? seed : prior_seed(function, list)));
    struct value *pairs[] = {value_slice(list, 1, list->count - 1),
                             value_slice(list, 0, list->count - 1)};
    return join(enlist(first), each(function, pairs, 2));
}

static bool holds(struct value *test, struct value *x)
{
    struct value *answer = apply1(test, x);
    if (!is_atom(answer) || !is_whole(answer))
        raise_error("type", "the test must give a boolean, not a %s", value_kind(answer));
    return integer_at(answer, 0) != 0;
}

/* Applies a unary until nothing changes, `bound` times, or while `bound` holds. */
static struct value *repeat(struct value *function, struct value *bound, struct value *start,
                            bool keeps_all)
{
    bool is_counted = bound && !is_function(bound);
    int64_t turns = is_counted ? as_count(bound, "the number of turns") : INT64_MAX;
    struct value *state = list_of(start, list_new(0)); /* The latest, and all of them. */
    size_t mark = pool_mark();
    for (;; turns--) {
        struct value *current = state->items[0];
        if (keeps_all)
            list_set(state, 1, append_to_variable(state->items[1], list_of(loaded(current))));
        if (turns <= 0 || (bound && !is_counted && !holds(bound, current)))
            break;
        struct value *next = loaded(apply1(function, current));
        if (!bound && (value_match(next, current) || value_match(next, start)))
            break;
        list_set(state, 0, next);
        pool_drain(mark);
        statement_check();
    }
    return keeps_all ? list_collapse(state->items[1]) : state->items[0];
}

/* (+/)x as sum x, and so on, where they agree. NULL otherwise. */
static struct value *fold_whole(const struct value *function, struct value *list, bool keeps_all)
{
    static const char *const names[][3] = {
        {"+", "sum", "sums"}, {"*", "prd", "prds"}, {"|", "max", "maxs"}, {"&", "min", "mins"}};
    if ((list->type != TYPE_LONG && list->type != TYPE_FLOAT) || !list->count)
        return NULL;
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (is_operator(function, names[i][0]) && !call1("any", call1("null", list))->bytes[0])
            return call1(names[i][1 + keeps_all], list);
    return NULL;
}

/* Folds `count` lists into `seed`, which may be NULL when there is one list. */
static struct value *fold(struct value *function, struct value *seed, struct value **given,
                          size_t count, bool keeps_all)
{
    struct value *dict = NULL, *lists[ARGUMENTS_MAX] = {0}, *items[ARGUMENTS_MAX + 1];
    for (size_t a = 0; a < count; a++) {
        lists[a] = loaded(given[a]);
        if (lists[a]->type == VALUE_DICT) {
            dict = lists[a];
            lists[a] = dict->values;
        }
    }
    int64_t length = common_length(lists, count);
    if (!seed && !keeps_all && is_operator(function, ","))
        return raze(lists[0]);
    if (!seed && length > 0 && is_operator(function, ","))
        seed = list_new(0);
    if (!seed && !length && !keeps_all && is_operator(function, "+*") && lists[0]->type)
        return prior_seed(function, lists[0]);
    if (!seed && !length && !keeps_all && is_operator(function, "&|") && is_vector(lists[0]))
        return call1(is_operator(function, "&") ? "min" : "max", lists[0]);
    if (!seed && length <= 0)
        return keeps_all || length ? loaded(given[0]) : list_new(0);
    struct value *state = list_of(seed ? seed : &generic_null);
    struct collector results = collector_start(keeps_all ? MAX(length, 0) : 0);
    for (int64_t i = 0; i < (length < 0 ? 1 : length); i++) {
        items[0] = state->items[0];
        for (size_t a = 0; a < count; a++)
            items[a + 1] = value_item(lists[a], i);
        list_set(state, 0, seed || i ? apply(function, items, count + 1) : items[1]);
        if (keeps_all && length > 0)
            collect(&results, state->items[0]);
        else
            pool_drain(results.mark);
    }
    if (!keeps_all || length < 0)
        return state->items[0];
    return dict ? dict_new(dict->keys, collector_finish(&results)) : collector_finish(&results);
}

/* seed(weight)\terms, with which older code writes a moving average. */
static struct value *decayed_sums(double sum, double weight, const struct value *terms)
{
    struct value *sums = vector_new(TYPE_FLOAT, terms->count);
    for (int64_t i = 0; i < terms->count; i++)
        sums->floats[i] = sum = terms->floats[i] + sum * weight;
    return sums;
}

static struct value *accumulate(struct value *function, struct value **arguments, size_t count,
                                bool keeps_all)
{
    if (keeps_all && count == 2 && function->type == -TYPE_FLOAT &&
        arguments[0]->type == -TYPE_FLOAT && arguments[1]->type == TYPE_FLOAT)
        return decayed_sums(arguments[0]->floats[0], function->floats[0], arguments[1]);
    /* x y\z, where y is a number or floats, is q's shorthand for this. */
    if (count == 2 &&
        (is_atom(function) ? function->type != -TYPE_SYMBOL : function->type == TYPE_FLOAT))
        return fold(query_value("{z+x*y}"), arguments[0],
                    (struct value *[]){function, arguments[1]}, 2, keeps_all);
    bool is_unary = function->type == TYPE_ANY ? count == 1 : function_rank(function) == 1;
    if (is_unary && count <= 2)
        return repeat(function, count == 2 ? arguments[0] : NULL, arguments[count - 1], keeps_all);
    if (count == 1) {
        struct value *whole = fold_whole(function, arguments[0], keeps_all);
        return whole ? whole : fold(function, NULL, arguments, 1, keeps_all);
    }
    if (count == 2 && is_operator(function, "+*&|") && is_vector(arguments[1]) &&
        arguments[1]->count && arguments[0]->type == -arguments[1]->type) {
        struct value *whole = fold_whole(function, join(arguments[0], arguments[1]), keeps_all);
        if (whole)
            return keeps_all ? value_slice(whole, 1, whole->count - 1) : whole;
    }
    return fold(function, arguments[0], arguments + 1, count - 1, keeps_all);
}

struct value *apply_iterated(struct value *function, struct value **arguments, size_t count)
{
    struct value *operand = function_bind(function->parts->items[0]);
    if (count > (function->type >= VALUE_PRIOR ? 2 : ARGUMENTS_MAX))
        raise_error("rank", "too many arguments for this iterator");
    switch (function->type) {
    case VALUE_EACH:
        return each(operand, arguments, count);
    case VALUE_EACH_LEFT:
        return map(operand, arguments, 2, 2, false);
    case VALUE_EACH_RIGHT:
        return map(operand, arguments, 2, 1, false);
    case VALUE_PRIOR:
        if (count == 1 && function_rank(operand) == 1)
            return map(operand, arguments, 1, 0, true);
        return each_prior(operand, count == 2 ? loaded(arguments[0]) : NULL,
                          loaded(arguments[count - 1]));
    default:
        return accumulate(operand, arguments, count, function->type == VALUE_SCAN);
    }
}

static struct value *call_iterator(const struct builtin *self, struct value **arguments,
                                   size_t count)
{
    if (count == 2)
        return value_wrap(VALUE_COMPOSITION, NULL, list_from(arguments, 2));
    return iterated(self->code, arguments[0]);
}

static struct value *call_keyword(const struct builtin *self, struct value **arguments,
                                  size_t count)
{
    (void)count;
    return apply1(iterated(self->code, arguments[0]), arguments[1]);
}

static struct value *peach(struct value *function, struct value *list)
{
    return map(function, &list, 1, 0, true);
}

/* `count each get each tables[]` and `count each (a;b)` must not read stored tables whole just to
 * put them in a list. */
static struct value *plan_each(struct scope *scope, const struct node *call)
{
    const struct node *right = call->arguments[call->count - 1];
    if (call->count != 2 || call->arguments[0]->kind != NODE_CONSTANT)
        return NULL;
    struct value *function = call->arguments[0]->value;
    if (node_calls(right, "each", 2) && (right->arguments[0]->value == builtin_named("get") ||
                                         right->arguments[0]->value == builtin_named("value"))) {
        struct value *both = apply2(builtin_named("'"), function, right->arguments[0]->value);
        return call2("each", both, evaluate(scope, right->arguments[1]));
    }
    for (size_t i = 0; right->kind == NODE_LIST && i < right->count; i++)
        if (right->arguments[i]->kind != NODE_NAME)
            return NULL;
    if (right->kind != NODE_LIST)
        return NULL;
    struct value **items = scratch_new(right->count, sizeof *items);
    for (size_t i = 0; i < right->count; i++)
        items[i] = evaluate(scope, right->arguments[i]);
    struct collector results = collector_start(right->count);
    for (size_t i = 0; i < right->count; i++)
        collect(&results, apply1(function, items[i]));
    return collector_finish(&results);
}

BUILTINS(iterator_builtins) = {
    {"'", .call = call_iterator, .rank = 1, .rank_max = 2, .code = VALUE_EACH},
    {"/", .call = call_iterator, .rank = 1, .code = VALUE_OVER},
    {"\\", .call = call_iterator, .rank = 1, .code = VALUE_SCAN},
    {"':", .call = call_iterator, .rank = 1, .code = VALUE_PRIOR},
    {"/:", .call = call_iterator, .rank = 1, .code = VALUE_EACH_RIGHT},
    {"\\:", .call = call_iterator, .rank = 1, .code = VALUE_EACH_LEFT},
    {"each", .call = call_keyword, .rank = 2, .code = VALUE_EACH, .plan = plan_each},
    {"over", .call = call_keyword, .rank = 2, .code = VALUE_OVER},
    {"scan", .call = call_keyword, .rank = 2, .code = VALUE_SCAN},
    {"prior", .call = call_keyword, .rank = 2, .code = VALUE_PRIOR},
    {"peach", .binary = peach},
    {0},
};
