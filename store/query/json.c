/* store/query/json.c - .j.j and .j.k. */
#include <jansson.h>
#include <math.h>

#include "store/formats/print.h"
#include "store/query/evaluate.h"
#include "store/query/lists.h"

/* The most that Jansson's tree takes for each byte of text. */
#define TREE_BYTES_PER_BYTE 128

static struct value *to_json(struct value *x)
{
    struct output *out = output_in_memory();
    print_json_value(out, x);
    return vector_from(TYPE_CHAR, out->start, output_held(out));
}

static struct value *value_of(json_t *json);

static struct value *dict_of(json_t *object)
{
    struct value *keys = vector_new(TYPE_SYMBOL, json_object_size(object));
    struct collector values = collector_start(keys->count);
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        keys->symbols[values.count] = symbol_from(json_object_iter_key(at), SIZE_MAX / 2);
        collect(&values, value_of(json_object_iter_value(at)));
    }
    return dict_new(keys, collector_finish(&values));
}

static struct value *value_of(json_t *json)
{
    statement_check();
    if (json_is_object(json))
        return dict_of(json);
    if (json_is_string(json))
        return vector_from(TYPE_CHAR, json_string_value(json), json_string_length(json));
    if (json_is_boolean(json))
        return atom_boolean(json_is_true(json));
    if (!json_is_array(json))
        return atom_float(json_is_null(json) ? NAN : json_number_value(json));
    struct collector items = collector_start(json_array_size(json));
    for (int64_t i = 0; i < items.capacity; i++)
        collect(&items, value_of(json_array_get(json, i)));
    return collector_finish(&items);
}

static void release_json(void *json)
{
    json_decref(json);
}

static struct value *from_json(struct value *text)
{
    if (item_type(text) != TYPE_CHAR)
        raise_error("type", ".j.k needs a string, not a %s", value_kind(text));
    scratch_new(text->count, TREE_BYTES_PER_BYTE); /* Never touched: it only counts the tree. */
    json_error_t problem;
    json_t *json = json_loadb(text->chars, text->count,
                              JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, &problem);
    if (!json)
        raise_error("json", "%s, at byte %d", problem.text, problem.position);
    hold_new(release_json, json, NULL);
    return value_of(json);
}

BUILTINS(json_builtins) = {
    {".j.j", .unary = to_json},
    {".j.k", .unary = from_json},
    {0},
};
