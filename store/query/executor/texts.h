/* store/query/executor/texts.h - steps over stored strings, which read them where they lie rather
 * than make a value of each. */
#pragma once

#include "store/query/executor/program.h"

/* Whether the step is a stored column of lists. */
bool is_stored_lists(const struct program *program, const struct step *step);
/* `x like pattern`, for symbols or such a column. */
const struct step *step_like(struct program *program, const struct step *x, struct value *pattern);
/* `x in strings`, for such a column. NULL unless `strings` is a list of strings. */
const struct step *step_among_strings(struct program *program, const struct step *x,
                                      struct value *strings);
/* A long for each row of such a column, equal where the lists are. Each runner has its own. */
const struct step *step_numbered(struct program *program, const struct step *x);
/* The lists that a runner gave these numbers to, each `stride` after the last, into `list`. */
void numbered_lists(const struct runner *runner, const int64_t *numbers, size_t stride,
                    size_t count, struct value *list, size_t at);

/* For program.c. */
struct lexicon *lexicon_new(void);
void texts_compute(struct runner *runner, const struct step *step, void *out);
