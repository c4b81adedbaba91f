/* The operators as builtins: whole vectors, a block at a time. */
#include <inttypes.h>

#include "store/query/evaluate.h"
#include "store/query/kernels.h"
#include "store/query/kernels/operators.h"

/* An atom or vector, read a block at a time as another type. */
struct operand {
    const struct value *value;
    enum type type;
    size_t filled;
    alignas(CACHE_LINE) uint8_t buffer[BLOCK * ITEM_MAX];
};

static void operand_start(struct operand *operand, const struct value *value, enum type type)
{
    operand->value = value;
    operand->type = type;
    operand->filled = 0;
}

static const void *operand_block(struct operand *operand, size_t first, size_t count)
{
    const struct value *value = operand->value;
    enum type from = item_type(value), to = operand->type;
    if (!is_atom(value) || count == 1) {
        const void *items = value->bytes + (is_atom(value) ? 0 : first * type_width(from));
        if (converts_freely(to, from))
            return items;
        convert_items(to, from, operand->buffer, items, count);
    } else if (operand->filled < count) {
        alignas(16) uint8_t one[ITEM_MAX];
        convert_items(to, from, one, value->data, 1);
        fill_items(operand->buffer, one, type_width(to), operand->filled = count);
    }
    return operand->buffer;
}

struct job {
    struct operation operation;
    struct value *x, *y, *out, *condition;
};

static void operate_range(void *context, size_t first, size_t count)
{
    const struct job *job = context;
    const struct operation *op = &job->operation;
    struct operand left, right;
    operand_start(&left, job->x, op->operands[0]);
    operand_start(&right, job->y, op->operands[1]);
    for (size_t at = first, end = first + count; at < end; at += BLOCK) {
        size_t size = MIN(BLOCK, end - at), width = type_width(op->result);
        const void *x = operand_block(&left, at, size);
        const void *y = job->y == job->x ? x : operand_block(&right, at, size);
        void *out = job->out->bytes + at * width;
        if (job->condition) {
            choose_items(out, job->condition->bytes + at, x, y, width, size);
        } else if (converts_freely(op->result, op->computed)) {
            op->kernel(out, op->swaps ? y : x, op->swaps ? x : y, size);
        } else {
            int64_t computed[BLOCK];
            op->kernel(computed, x, y, size);
            convert_items(op->result, op->computed, out, computed, size);
        }
    }
}

static const struct builtin *builtin_of(enum operator_code code);

static void check_length(const struct value *x, const struct value *y)
{
    if (!is_atom(x) && !is_atom(y) && x->count != y->count)
        raise_error("length", "%" PRId64 " items cannot be paired with %" PRId64, x->count,
                    y->count);
}

struct value *operate(enum operator_code code, struct value *x, struct value *y)
{
    struct job job = {.x = x, .y = y};
    if (!operation_for(code, item_type(x), item_type(y), &job.operation)) {
        const char *name = builtin_of(code)->name;
        if (code >= OP_NEG)
            raise_error("type", "%s does not take a %s", name, value_kind(x));
        raise_error("type", "%s does not take a %s and a %s", name, value_kind(x), value_kind(y));
    }
    check_length(x, y);
    enum type type = job.operation.result;
    job.out = !is_atom(x)   ? vector_new(type, x->count)
              : !is_atom(y) ? vector_new(type, y->count)
                            : atom_null(type);
    for_ranges(job.out->count, operate_range, &job);
    return job.out;
}

struct value *choose(struct value *condition, struct value *x, struct value *y)
{
    if (item_type(condition) != TYPE_BOOLEAN)
        raise_error("type", "?[;;] chooses by booleans, not by a %s", value_kind(condition));
    if (is_atom(condition))
        return condition->bytes[0] ? x : y;
    check_length(condition, x);
    check_length(condition, y);
    enum type type = common_type(item_type(x), item_type(y));
    if (!type_is_simple(type)) {
        struct value *list = list_new(condition->count);
        for (int64_t i = 0; i < list->count; i++) {
            size_t mark = pool_mark();
            list_set(list, i, value_item(condition->bytes[i] ? x : y, i));
            pool_drain(mark);
        }
        return list_collapse(list);
    }
    struct job job = {{.operands = {type, type}, .result = type},
                      x,
                      y,
                      vector_new(type, condition->count),
                      condition};
    for_ranges(condition->count, operate_range, &job);
    return job.out;
}

static struct value *call_operator(const struct builtin *self, struct value **arguments,
                                   size_t count)
{
    return operate(self->code, arguments[0], arguments[count - 1]);
}

enum operator_code operator_of(const struct builtin *builtin)
{
    return builtin && builtin->call == call_operator ? builtin->code : OP_NONE;
}

static struct value *within(struct value *x, struct value *range)
{
    if (!is_list(range))
        raise_error("type", "within takes a pair of bounds, not a %s", value_kind(range));
    if (range->count != 2)
        raise_error("length", "within takes 2 bounds, not %" PRId64, range->count);
    return call2("&", call2(">=", x, value_item(range, 0)), call2("<=", x, value_item(range, 1)));
}

#define OPERATOR(NAME, CODE)                                                           \
    {                                                                                  \
        NAME, .call = call_operator, .rank = (CODE) < OP_NEG ? 2 : 1, .flags = ATOMIC, \
              .code = CODE                                                             \
    }

BUILTINS(atomic_builtins) = {
    OPERATOR("+", OP_ADD),
    OPERATOR("-", OP_SUBTRACT),
    OPERATOR("*", OP_MULTIPLY),
    OPERATOR("%", OP_DIVIDE),
    OPERATOR("div", OP_DIV),
    OPERATOR("mod", OP_MOD),
    OPERATOR("xbar", OP_XBAR),
    OPERATOR("&", OP_LESSER),
    OPERATOR("and", OP_LESSER),
    OPERATOR("|", OP_GREATER),
    OPERATOR("or", OP_GREATER),
    OPERATOR("^", OP_FILL),
    OPERATOR("xexp", OP_XEXP),
    OPERATOR("xlog", OP_XLOG),
    OPERATOR("=", OP_EQUAL),
    OPERATOR("<>", OP_UNEQUAL),
    OPERATOR("<", OP_BELOW),
    OPERATOR(">=", OP_AT_LEAST),
    OPERATOR(">", OP_ABOVE),
    OPERATOR("<=", OP_AT_MOST),
    OPERATOR("neg", OP_NEG),
    OPERATOR("abs", OP_ABS),
    OPERATOR("not", OP_NOT),
    OPERATOR("null", OP_NULL),
    OPERATOR("signum", OP_SIGNUM),
    OPERATOR("floor", OP_FLOOR),
    OPERATOR("ceiling", OP_CEILING),
    OPERATOR("reciprocal", OP_RECIPROCAL),
    OPERATOR("sqrt", OP_SQRT),
    OPERATOR("exp", OP_EXP),
    OPERATOR("log", OP_LOG),
    OPERATOR("sin", OP_SIN),
    OPERATOR("cos", OP_COS),
    OPERATOR("tan", OP_TAN),
    OPERATOR("asin", OP_ASIN),
    OPERATOR("acos", OP_ACOS),
    OPERATOR("atan", OP_ATAN),
    {"within", .binary = within},
    {0},
};

static const struct builtin *builtin_of(enum operator_code code)
{
    const struct builtin *builtin = atomic_builtins;
    while (operator_of(builtin) != code)
        builtin++;
    return builtin;
}
