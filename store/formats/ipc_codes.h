/* store/formats/ipc_codes.h - the numberings that the IPC encoder and decoder share. */
#pragma once

#include "store/value.h"

enum { WIRE_SORTED_DICT = 127, WIRE_ERROR = -128, WIRE_ELIDED = 255 };

#define WIRE_ATTRIBUTES "\0supg"
#define WIRE_PRIMITIVES_MAX 44

/* q's name for a primitive of type VALUE_UNARY to VALUE_ITERATOR, or NULL. */
static inline const char *wire_primitive_name(int type, unsigned code)
{
    /* clang-format off */
    static const char *const names[3][WIRE_PRIMITIVES_MAX] = {
        {"::", "flip", "neg", "first", "reciprocal", "where", "reverse", "null", "group", "<:",
         ">:", "string", "enlist", "count", "floor", "not", "key", "distinct", "type", "value",
         "read0", "read1", "2::", "avg", "last", "sum", "prd", "min", "max", "exit", "getenv",
         "abs", "sqrt", "log", "exp", "sin", "asin", "cos", "acos", "tan", "atan", "enlist", "var",
         "dev"},
        {":", "+", "-", "*", "%", "&", "|", "^", "=", "<", ">", "$", ",", "#", "_", "~", "!", "?",
         "@", ".", "0:", "1:", "2:", "in", "within", "like", "bin", "ss", "insert", "wsum", "wavg",
         "div", "xexp", "setenv", "binr", "cov", "cor"},
        {"'", "/", "\\", "':", "/:", "\\:"},
    };
    /* clang-format on */
    return code < WIRE_PRIMITIVES_MAX ? names[type - VALUE_UNARY][code] : NULL;
}
