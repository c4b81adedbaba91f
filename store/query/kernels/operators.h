/* store/query/kernels/operators.h - item-by-item operators: q's rules for their types, and a loop
 * for each. The builtins and the executor's fused expressions both run these. */
#pragma once

#include "store/query/kernels/blocks.h"

enum operator_code {
    OP_NONE,
    OP_ADD,
    OP_SUBTRACT,
    OP_MULTIPLY,
    OP_DIVIDE,
    OP_DIV,
    OP_MOD,
    OP_XBAR,
    OP_LESSER,
    OP_GREATER,
    OP_FILL,
    OP_XEXP,
    OP_XLOG,
    OP_EQUAL,
    OP_UNEQUAL,
    OP_BELOW,
    OP_AT_LEAST,
    OP_ABOVE,
    OP_AT_MOST,
    OP_NEG, /* The unary ones start here. */
    OP_ABS,
    OP_NOT,
    OP_NULL,
    OP_SIGNUM,
    OP_FLOOR,
    OP_CEILING,
    OP_RECIPROCAL,
    OP_SQRT,
    OP_EXP,
    OP_LOG,
    OP_SIN,
    OP_COS,
    OP_TAN,
    OP_ASIN,
    OP_ACOS,
    OP_ATAN,
    OP_COUNT
};

/* `count` is at most BLOCK. A unary kernel is given its operand twice. */
typedef void operator_kernel(void *out, const void *x, const void *y, size_t count);

/* Convert the operands to `operands`, run the kernel (on y and x if `swaps`), and convert what it
 * gives from `computed` to `result`. */
struct operation {
    operator_kernel *kernel;
    enum type operands[2], computed, result;
    bool swaps;
};

/* False if the operator does not take these types. For a unary one, `y` is `x`. */
MUST_USE bool operation_for(enum operator_code code, enum type x, enum type y,
                            struct operation *operation);
/* The type that holds both, as for `|` and ?[;;], or TYPE_ANY if there is none. */
enum type common_type(enum type x, enum type y);
/* Whether items of `from` are, bit for bit, those that a conversion to `to` would give. */
bool converts_freely(enum type to, enum type from);

/* The loop over one storage type, or NULL. */
operator_kernel *operator_loop(enum operator_code code, enum type storage);
/* A quicker loop for `<` or `>=` of floats and a constant, on the left or not, or else NULL. It
 * moves the constant to the last float that counts as equal to it. */
operator_kernel *operator_loop_for_constant(enum operator_code code, bool is_left,
                                            double *constant);

struct builtin;
/* OP_NONE for any other builtin, and for NULL. */
enum operator_code operator_of(const struct builtin *builtin);
/* On atoms and vectors; `y` is `x` for a unary operator. */
struct value *operate(enum operator_code code, struct value *x, struct value *y);
