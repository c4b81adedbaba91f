/* store/query/executor/program.h - expressions whose every row depends on that row alone, fused.
 *
 * A program is a graph of typed steps over a source's columns, with repeats shared. A runner takes
 * a block of rows through it, computing each step at most once and only when it is asked for, so
 * that nothing between the columns and the answer leaves the cache. */
#pragma once

#include "store/query/executor/rows.h"
#include "store/query/kernels/keys.h"
#include "store/query/kernels/operators.h"

enum step_kind {
    STEP_COLUMN,
    STEP_CONSTANT, /* `value`, an atom. */
    STEP_VECTOR,   /* `value`, with an item for each position of the rows being run. */
    STEP_CONVERT,
    STEP_OPERATE,
    STEP_CHOOSE,
    STEP_FIND,     /* The input's place in `value`, through `finder`. */
    STEP_BIN,      /* The input's place among the words in `value`. */
    STEP_INDEX,    /* `value` at the input, a long. */
    STEP_BYTE_MAP, /* `value` at the input, which is one byte wide. */
    STEP_LIKE,     /* This and the rest are in texts.h. */
    STEP_LISTED,
    STEP_NUMBERED,
};

struct step {
    enum step_kind kind;
    enum type type; /* TYPE_ANY only for a column of lists, which no runner reads. */
    int column;
    enum operator_code code;
    const struct step *inputs[3];
    operator_kernel *kernel;
    struct value *value;
    union {
        const struct finder *finder;
        const struct likeness *likeness;
        const struct lexicon *lexicon;
    };
    bool is_of_symbol;     /* It depends on the column `sym` alone. */
    size_t number, offset; /* In the program, and of its buffer in a runner. */
    const struct step *previous;
};

struct program {
    struct source *source;
    const struct step *last;
    size_t count, buffer_size;
    bool prefers_symbols; /* Blocks of one symbol, for which some work is done only once. */
    bool numbers_lists;
};

/* Gives an equal step that the program has already, or else a copy that it now has. */
const struct step *program_add(struct program *program, struct step step);
const struct step *step_column(struct program *program, int column);
const struct step *step_constant(struct program *program, struct value *atom);
const struct step *step_vector(struct program *program, struct value *vector);
/* The types are both numeric, or the same. */
const struct step *step_convert(struct program *program, enum type to, const struct step *x);
/* Raises if the operator does not take these types. For a unary one, `y` is `x`. */
const struct step *step_operate(struct program *program, enum operator_code code,
                                const struct step *x, const struct step *y);

static inline bool is_column(const struct step *step, int column)
{
    return step && step->kind == STEP_COLUMN && step->column == column;
}

#define STREAMS_MAX 8

/* One to a thread, made after the last step that it will run. */
struct runner {
    alignas(CACHE_LINE) const struct source *source;
    struct span block;
    size_t position;
    struct span ahead;    /* The next block, if its count is not 0. */
    uint64_t turn, turns; /* That of this block, and all so far. */
    struct result {
        const void *items;
        uint64_t turn;
    } * results;
    uint8_t *buffers;
    /* Where the next block's columns are likely to lie. */
    struct stream {
        const char *next, *end;
    } streams[STREAMS_MAX];
    size_t stream_count, stream;

    struct lexicon *lexicon; /* For STEP_NUMBERED. */
    uint32_t *kept;          /* Two lists of rows, for filters to narrow the block into by turns. */
};

struct runner *runners_new(const struct program *program, size_t count);

static inline void runner_move(struct runner *runner, struct span block, size_t position)
{
    runner->block = block;
    runner->position = position;
    runner->turn = ++runner->turns;
}

/* Moves to the cursor's block, and notes which comes after it. */
void runner_follow(struct runner *runner, const struct block_cursor *cursor);

/* Asks for a little of the next block, to arrive during the computing that follows. */
void runner_look_ahead(struct runner *runner);

/* The step's items for the block, valid until the runner moves. */
const void *runner_read(struct runner *runner, const struct step *step);
void runner_write(struct runner *runner, const struct step *step, void *out);
/* Writes the step's items for some places in the block, computing it for those alone. */
void runner_pick(struct runner *runner, const struct step *step, const uint32_t *places,
                 size_t count, void *out);

/* Zeroed scratch memory in which each of `count` objects may be aligned to a cache line. */
void *lanes_new(size_t count, size_t size);
