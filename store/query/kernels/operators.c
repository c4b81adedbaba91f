/* q's rules for the types of operands and results. */
#include "store/query/kernels/operators.h"

static bool is_instant(enum type type)
{
    return is_temporal(type) && !is_duration(type);
}

/* Of two instants or two durations, the one with the smaller unit. */
static enum type finer(enum type x, enum type y)
{
    static const uint8_t FINENESS[TYPE_COUNT] = {
        [TYPE_MONTH] = 1,  [TYPE_DATE] = 2,   [TYPE_DATETIME] = 3, [TYPE_TIMESTAMP] = 4,
        [TYPE_MINUTE] = 1, [TYPE_SECOND] = 2, [TYPE_TIME] = 3,     [TYPE_TIMESPAN] = 4,
    };
    return FINENESS[x] >= FINENESS[y] ? x : y;
}

/* The type with a loop that holds the bare numbers of both. */
static enum type wide_type(enum type x, enum type y)
{
    if (is_floating(x) || is_floating(y))
        return TYPE_FLOAT;
    return storage_of(x) == TYPE_LONG || storage_of(y) == TYPE_LONG ? TYPE_LONG : TYPE_INT;
}

enum type common_type(enum type x, enum type y)
{
    if (x == y)
        return x;
    if (!is_numeric(x) || !is_numeric(y))
        return TYPE_ANY;
    if (is_temporal(x) && is_temporal(y))
        return is_duration(x) == is_duration(y) ? finer(x, y) : MAX(x, y);
    return MAX(x, y);
}

bool converts_freely(enum type to, enum type from)
{
    return to == from ||
           (storage_of(to) == storage_of(from) && !(is_temporal(to) && is_temporal(from)));
}

static struct operation in_type(enum type type, enum type result)
{
    return (struct operation){.operands = {type, type}, .computed = type, .result = result};
}

static struct operation comparison(enum type x, enum type y)
{
    if (!is_numeric(x) || !is_numeric(y))
        return in_type(x == y ? x : TYPE_ANY, TYPE_BOOLEAN);
    if (is_temporal(x) && is_temporal(y))
        return in_type(common_type(x, y), TYPE_BOOLEAN);
    if (type_width(x) == 1 && type_width(y) == 1)
        return in_type(MAX(x, y), TYPE_BOOLEAN);
    return in_type(wide_type(x, y), TYPE_BOOLEAN);
}

static struct operation selection(enum type x, enum type y)
{
    enum type result = common_type(x, y);
    return in_type(result == TYPE_SHORT  ? TYPE_INT
                   : result == TYPE_REAL ? TYPE_FLOAT
                                         : result,
                   result);
}

static struct operation arithmetic_of_times(enum operator_code code, enum type x, enum type y)
{
    bool adds = code == OP_ADD || code == OP_SUBTRACT;
    if (is_duration(x) && is_duration(y)) {
        enum type type = finer(x, y);
        return in_type(type, code == OP_XBAR ? y : type);
    }
    if (is_instant(x) && is_instant(y)) {
        enum type type = finer(x, y);
        struct operation op = in_type(adds ? type : TYPE_ANY,
                                      type == TYPE_TIMESTAMP ? TYPE_TIMESPAN : storage_of(type));
        op.computed = op.result; /* A cast from a timestamp would keep only the time of day. */
        return op;
    }
    enum type instant = is_instant(x) ? x : y, result = TYPE_TIMESTAMP;
    if (code == OP_XBAR || (adds && instant == TYPE_DATETIME))
        result = instant;
    if (code == OP_MULTIPLY || (code == OP_XBAR && instant == x))
        return in_type(TYPE_ANY, TYPE_ANY);
    return (struct operation){.operands = {is_instant(x) ? TYPE_TIMESTAMP : TYPE_TIMESPAN,
                                           is_instant(y) ? TYPE_TIMESTAMP : TYPE_TIMESPAN},
                              .computed = TYPE_TIMESTAMP,
                              .result = result};
}

static struct operation arithmetic(enum operator_code code, enum type x, enum type y)
{
    if (!is_numeric(x) || !is_numeric(y))
        return in_type(TYPE_ANY, TYPE_ANY);
    if (is_temporal(x) && is_temporal(y))
        return arithmetic_of_times(code, x, y);
    enum type wide = wide_type(x, y), top = MAX(x, y), other = MIN(x, y);
    if (!is_temporal(top))
        return in_type(wide, top == TYPE_REAL ? TYPE_REAL : wide);
    if (other == TYPE_FLOAT)
        return in_type(wide, top == TYPE_DATE || top == TYPE_DATETIME ? TYPE_DATETIME : TYPE_FLOAT);
    return in_type(code == OP_MULTIPLY || other == TYPE_REAL ? wide : storage_of(top), top);
}

static struct operation in_floats(enum type x, enum type y)
{
    return in_type(is_numeric(x) && is_numeric(y) ? TYPE_FLOAT : TYPE_ANY, TYPE_FLOAT);
}

static struct operation unary(enum operator_code code, enum type x)
{
    struct operation same = selection(x, x), number = arithmetic(code, x, TYPE_BOOLEAN);
    switch (code) {
    case OP_NOT:
    case OP_NULL:
        return in_type(same.computed, TYPE_BOOLEAN);
    case OP_NEG:
    case OP_ABS:
        return in_type(number.computed, x == TYPE_SHORT ? x : number.result);
    case OP_SIGNUM:
        return in_type(number.computed, TYPE_INT);
    case OP_FLOOR:
    case OP_CEILING:
        return in_type(number.computed, x == TYPE_DATETIME ? TYPE_DATE
                                        : is_floating(x)   ? TYPE_LONG
                                                           : x);
    default:
        return in_floats(x, x);
    }
}

static struct operation types_for(enum operator_code code, enum type x, enum type y)
{
    if (code >= OP_NEG)
        return unary(code, x);
    if (code >= OP_EQUAL)
        return comparison(x, y);
    if (code == OP_DIVIDE || code == OP_XEXP || code == OP_XLOG)
        return in_floats(x, y);
    if (code == OP_LESSER || code == OP_GREATER || code == OP_FILL)
        return selection(x, y);
    struct operation op = arithmetic(code, x, y);
    enum type own = arithmetic(OP_ADD, x, TYPE_BOOLEAN).result;
    if (code == OP_DIV && !is_temporal(x))
        op.result = own == TYPE_REAL ? TYPE_FLOAT : own;
    else if (code == OP_DIV && !is_temporal(y))
        op.result = x;
    else if (code == OP_MOD && is_instant(op.result) && is_instant(x))
        op.result = op.result == TYPE_TIMESTAMP ? TYPE_TIMESPAN : storage_of(op.result);
    if (code == OP_MOD || code == OP_DIV)
        op.computed = is_temporal(op.result) ? storage_of(op.computed) : op.computed;
    return op;
}

bool operation_for(enum operator_code code, enum type x, enum type y, struct operation *operation)
{
    if (!type_is_simple(x) || !type_is_simple(y))
        return false;
    struct operation op = types_for(code, x, y);
    enum type storage = storage_of(op.operands[0]);
    if (code == OP_ABOVE || code == OP_AT_MOST) {
        op.swaps = true;
        code = code == OP_ABOVE ? OP_BELOW : OP_AT_LEAST;
    } else if ((code == OP_FLOOR || code == OP_CEILING) && storage != TYPE_FLOAT) {
        code = OP_LESSER; /* Of an item and itself. */
    }
    if ((code >= OP_EQUAL && code <= OP_AT_MOST) || code == OP_NOT || code == OP_NULL ||
        code == OP_SIGNUM)
        op.computed = op.result;
    op.kernel = operator_loop(code, storage);
    *operation = op;
    return op.kernel != NULL;
}
