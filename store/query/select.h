/* store/query/select.h - what the rest of the language uses of store/query/executor/. */
#pragma once

#include "store/query/evaluate.h"

/* select, exec, update or delete. */
struct value *select_run(struct scope *scope, const struct select *select);
/* `select from` a VALUE_STORED, and the count of that. */
struct value *stored_load(struct value *stored);
int64_t stored_count(struct value *stored);
