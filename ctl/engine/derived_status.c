/* ctl/engine/derived_status.c - the derived tables' part of the status. */
#include "base/json_values.h"
#include "ctl/status.h"

json_t *derived_status(const struct derived_board *boards, uint64_t position, json_t *problems)
{
    json_t *tables = json_array();
    for (const struct derived_board *board = boards; board < boards + DERIVED_MAX && *board->name;
         board++) {
        uint64_t reached = board->position;
        json_array_append_new(
            tables,
            json_pack("{so sb sI sI sI sI sI}", "name", json_of_text(board->name), "settled",
                      board->is_settled && reached >= position, "lagBytes",
                      (json_int_t)(reached ? position - MIN(position, reached) : 0), "rows",
                      (json_int_t)board->rows, "revisions", (json_int_t)board->revisions, "repairs",
                      (json_int_t)board->repairs, "held", (json_int_t)board->held));
        if (*board->problem)
            json_array_append_new(problems, json_of_text(board->problem));
    }
    return tables;
}
