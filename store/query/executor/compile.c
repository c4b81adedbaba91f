/* From trees to fused steps. */
#include "store/query/executor/relation.h"
#include "store/query/executor/texts.h"
#include "store/query/kernels.h"
#include "store/query/lists.h"

struct remembered {
    const struct node *node;
    struct value *value;
    struct remembered *next;
};

static bool any_mentions(const struct relation *relation, struct node *const *nodes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (nodes[i] && mentions_column(relation, nodes[i]))
            return true;
    return false;
}

bool mentions_column(const struct relation *relation, const struct node *node)
{
    if (node->kind == NODE_NAME) {
        for (int64_t c = 0; c < relation->names->count; c++)
            if (relation->names->symbols[c] == node->name)
                return true;
        return strcmp(symbol_text(node->name), "i") == 0;
    }
    const struct select *select = node->select;
    if (node->kind == NODE_SELECT) /* Its own columns hide ours. */
        return mentions_column(relation, select->from);
    if (node->kind == NODE_TABLE)
        return any_mentions(relation, select->by.nodes, select->by.count) ||
               any_mentions(relation, select->columns.nodes, select->columns.count);
    return any_mentions(relation, (struct node *[]){node->head, node->source}, 2) ||
           any_mentions(relation, node->arguments, node->count);
}

static bool is_assignment(const struct node *node, void *unused)
{
    (void)unused;
    return node->kind == NODE_ASSIGN;
}

bool has_assignment(const struct node *node)
{
    return node_any(node, is_assignment, NULL);
}

struct value *constant_of(struct relation *relation, const struct node *node)
{
    if (node->kind == NODE_CONSTANT)
        return node->value;
    for (const struct remembered *known = relation->constants; known; known = known->next)
        if (known->node == node)
            return known->value;
    struct remembered *known = scratch_new(1, sizeof *known);
    *known = (struct remembered){node, evaluate(&relation->scope, node), relation->constants};
    relation->constants = known;
    return known->value;
}

/* NULL if it mentions a column. */
static struct value *constant_if(struct relation *relation, const struct node *node)
{
    return mentions_column(relation, node) ? NULL : constant_of(relation, node);
}

static const struct step *step_of(struct program *program, enum step_kind kind, enum type type,
                                  const struct step *x, struct value *value)
{
    return program_add(program,
                       (struct step){.kind = kind, .type = type, .inputs = {x}, .value = value});
}

/* The place of each `x` in a vector, by `?` or by `bin`. */
static const struct step *step_place(struct program *program, const struct step *x,
                                     struct value *list, bool bins)
{
    struct operation compare;
    if (!has_words(x->type) || !has_words(list->type) || (bins && x->type == TYPE_SYMBOL) ||
        !operation_for(OP_EQUAL, list->type, x->type, &compare))
        return NULL;
    if ((int)x->type != list->type) {
        list = convert(compare.operands[0], list);
        x = step_convert(program, compare.operands[1], x);
    }
    if (bins)
        return step_of(program, STEP_BIN, TYPE_LONG, x, ordered_words(list));
    return program_add(program, (struct step){.kind = STEP_FIND,
                                              .type = TYPE_LONG,
                                              .inputs = {x},
                                              .value = list,
                                              .finder = finder_new(list)});
}

/* `values` at a place. A byte has so few values that the answer for each is worked out now. */
static const struct step *step_look_up(struct program *program, const struct step *x,
                                       struct value *keys, struct value *values, bool bins)
{
    if (type_width(x->type) == 1 && (int)x->type == keys->type && !bins) {
        struct value *bytes = vector_new(x->type, 256);
        for (int byte = 0; byte < 256; byte++)
            bytes->bytes[byte] = byte;
        return step_of(program, STEP_BYTE_MAP, values->type, x, gather(values, find(keys, bytes)));
    }
    const struct step *place = step_place(program, x, keys, bins);
    return place ? step_of(program, STEP_INDEX, values->type, place, values) : NULL;
}

const struct step *step_among(struct program *program, const struct step *x, struct value *list)
{
    struct value *yes = vector_new(TYPE_BOOLEAN, list->count);
    memset(yes->data, true, list->count);
    return step_look_up(program, x, list, yes, false);
}

static const struct step *fuse(struct relation *relation, const struct node *node);

/* NULL for a column of lists too. */
static const struct step *fuse_simple(struct relation *relation, const struct node *node)
{
    const struct step *step = fuse(relation, node);
    return step && step->type != TYPE_ANY ? step : NULL;
}

static const struct step *fuse_index(struct relation *relation, const struct node *indexed,
                                     const struct node *index)
{
    struct value *list = constant_if(relation, indexed);
    const struct step *x = list ? fuse_simple(relation, index) : NULL;
    struct program *program = &relation->program;
    if (x && list->type == VALUE_DICT && is_vector(list->keys) && is_vector(list->values))
        return step_look_up(program, x, list->keys, list->values, list->attribute == 's');
    if (x && is_vector(list) && x->type <= TYPE_LONG && x->type != TYPE_GUID)
        return step_of(program, STEP_INDEX, list->type, step_convert(program, TYPE_LONG, x), list);
    return NULL;
}

static const struct step *fuse_cast(struct relation *relation, struct node *const *arguments)
{
    struct value *name = constant_if(relation, arguments[0]);
    enum type type = !name                        ? TYPE_ANY
                     : name->type == -TYPE_SYMBOL ? type_from_name(symbol_text(name->symbols[0]))
                     : name->type == -TYPE_CHAR   ? type_from_letter(name->chars[0])
                                                  : TYPE_ANY;
    const struct step *x = is_numeric(type) ? fuse_simple(relation, arguments[1]) : NULL;
    if (!x || !is_numeric(x->type))
        return NULL;
    return step_convert(&relation->program, type, x);
}

static const struct step *fuse_within(struct relation *relation, struct node *const *arguments)
{
    struct program *program = &relation->program;
    const struct step *x = fuse_simple(relation, arguments[0]), *bounds[2] = {0};
    struct value *pair = x ? constant_if(relation, arguments[1]) : NULL;
    for (size_t side = 0; x && side < 2; side++)
        if (pair && is_list(pair) && pair->count == 2 && is_atom(value_item(pair, side)))
            bounds[side] = step_constant(program, value_item(pair, side));
        else if (arguments[1]->kind == NODE_LIST && arguments[1]->count == 2)
            bounds[side] = fuse_simple(relation, arguments[1]->arguments[side]);
    if (!bounds[0] || !bounds[1])
        return NULL;
    return step_operate(program, OP_LESSER, step_operate(program, OP_AT_LEAST, x, bounds[0]),
                        step_operate(program, OP_AT_MOST, x, bounds[1]));
}

/* A column whose rows may be any lists counts only where a list for an answer would be an error. */
static bool is_of_strings(const struct relation *relation, const struct step *x)
{
    return is_stored_lists(&relation->program, x) &&
           (relation->wants_flags ||
            relation->source->stored->def->columns[x->column].type == TYPE_CHAR);
}

static const struct step *fuse_like(struct relation *relation, struct node *const *arguments)
{
    const struct step *x = fuse(relation, arguments[0]);
    bool is_text = x && (x->type == TYPE_SYMBOL || is_of_strings(relation, x));
    struct value *pattern = is_text ? constant_if(relation, arguments[1]) : NULL;
    return pattern && item_type(pattern) == TYPE_CHAR ? step_like(&relation->program, x, pattern)
                                                      : NULL;
}

static const struct step *fuse_in(struct relation *relation, struct node *const *arguments)
{
    const struct step *x = fuse(relation, arguments[0]);
    struct value *list = x ? constant_if(relation, arguments[1]) : NULL;
    if (list && x->type == TYPE_ANY)
        return is_of_strings(relation, x) ? step_among_strings(&relation->program, x, list) : NULL;
    if (list && list->type == TYPE_ANY && !list->count)
        list = vector_new(x->type, 0);
    if (!list || !(is_atom(list) || is_vector(list)))
        return NULL;
    return step_among(&relation->program, x, as_list(list));
}

static const struct step *fuse_bin(struct relation *relation, struct node *const *arguments)
{
    struct value *steps = constant_if(relation, arguments[0]);
    const struct step *x = steps && is_vector(steps) ? fuse_simple(relation, arguments[1]) : NULL;
    return x ? step_place(&relation->program, x, steps, true) : NULL;
}

static const struct step *fuse_choice(struct relation *relation, struct node *const *arguments)
{
    struct program *program = &relation->program;
    const struct step *condition = fuse_simple(relation, arguments[0]);
    if (!condition || condition->type != TYPE_BOOLEAN || condition->kind == STEP_CONSTANT)
        return NULL;
    const struct step *x = fuse_simple(relation, arguments[1]);
    const struct step *y = x ? fuse_simple(relation, arguments[2]) : NULL;
    enum type type = y ? common_type(x->type, y->type) : TYPE_ANY;
    if (type == TYPE_ANY)
        return NULL;
    return program_add(program,
                       (struct step){.kind = STEP_CHOOSE,
                                     .type = type,
                                     .inputs = {step_convert(program, type, x),
                                                step_convert(program, type, y), condition}});
}

static const struct step *fuse(struct relation *relation, const struct node *node)
{
    statement_check();
    struct value *constant = constant_if(relation, node);
    if (constant)
        return is_atom(constant) ? step_constant(&relation->program, constant) : NULL;
    if (node->kind == NODE_NAME)
        return relation_column(relation, node->name);
    if (node->kind != NODE_APPLY || !node->count)
        return NULL;
    struct node *const *arguments = node->arguments;
    const struct builtin *builtin = node_builtin(node);
    enum operator_code code = operator_of(builtin);
    if (code && node->count == builtin->rank) {
        const struct step *y = fuse_simple(relation, arguments[node->count - 1]);
        const struct step *x = y && node->count == 2 ? fuse_simple(relation, arguments[0]) : y;
        return x ? step_operate(&relation->program, code, x, y) : NULL;
    }
    if (!builtin)
        return node->count == 1 ? fuse_index(relation, node->head, arguments[0]) : NULL;
    return node_calls(node, "$", 2)        ? fuse_cast(relation, arguments)
           : node_calls(node, "within", 2) ? fuse_within(relation, arguments)
           : node_calls(node, "in", 2)     ? fuse_in(relation, arguments)
           : node_calls(node, "like", 2)   ? fuse_like(relation, arguments)
           : node_calls(node, "bin", 2)    ? fuse_bin(relation, arguments)
           : node_calls(node, "?", 3)      ? fuse_choice(relation, arguments)
           : node_calls(node, "@", 2)      ? fuse_index(relation, arguments[0], arguments[1])
                                           : NULL;
}

const struct step *compile(struct relation *relation, const struct node *node)
{
    return has_assignment(node) ? NULL : fuse(relation, node);
}
