#include "tp/derived/outlet.h"

#include "base/counters.h"
#include "store/formats/ipc.h"

/* So that the first rows are on their way while the rest are packed. */
#define ROWS_IN_CALL 512
/* With rows closer together than this, the gateways are awake for them. */
#define WAKE_AFTER_NS NS_PER_MS

static const _Atomic bool never_stops;

static void send_call(struct outlet *outlet, struct output *call, int32_t date, struct value *rows)
{
    const struct table_def *def = outlet->def;
    struct value *names = vector_new(TYPE_SYMBOL, def->column_count + 1);
    struct value *columns = list_new(names->count), *dates = vector_new(TYPE_DATE, rows->count);
    for (size_t c = 0; c < def->column_count; c++) {
        names->symbols[c] = rows->names->symbols[c];
        list_set(columns, c, rows->columns->items[c]);
    }
    for (int64_t i = 0; i < dates->count; i++)
        dates->ints[i] = date;
    names->symbols[def->column_count] = symbol_of(date_column_name(def));
    list_set(columns, def->column_count, dates);
    output_clear(call);
    ipc_encode(call, list_of(atom_symbol(symbol_of("upd")), atom_symbol(symbol_of(def->name)),
                             table_new(names, columns)));

    const struct plant *plant = publisher_begin(outlet->publisher, &never_stops);
    struct update *update = publisher_update(outlet->publisher);
    struct error err = {0};
    if (!update_open(update, (const uint8_t *)call->start, output_held(call)) ||
        update_check(update, plant->schema, true, &err) != COUNT_STORED)
        raise_error("type", "its rows cannot be stored: %s", err.text);
    publisher_add(outlet->publisher, &(struct placing){.date = date, .keeps_recv_time = true});
}

static void wake_subscribers(struct outlet *outlet)
{
    struct error err;
    int64_t now_ns = clock_steady_ns(), since_ns = now_ns - outlet->sent_ns;
    outlet->sent_ns = now_ns;
    if (since_ns < WAKE_AFTER_NS)
        return;
    link_hurry(outlet->link);
    if (!publisher_commit(outlet->publisher, &err) ||
        !link_await_journal(outlet->link, publisher_ticket(outlet->publisher), &never_stops, &err))
        raise_failure("stop", &err);
    bell_ring(link_edge_bell(outlet->link));
}

void outlet_send(struct outlet *outlet, int32_t date, struct value *rows)
{
    if (!rows->count)
        return;
    size_t mark = pool_mark(), rev = table_rev_column(outlet->def), revised = 0;
    struct output *call = output_in_memory();
    for (size_t at = 0, each = pool_mark(); at < (size_t)rows->count;
         at += ROWS_IN_CALL, pool_drain(each)) {
        send_call(outlet, call, date, value_slice(rows, at, MIN(ROWS_IN_CALL, rows->count - at)));
        if (!at)
            wake_subscribers(outlet);
    }
    pool_drain(mark);
    for (int64_t i = 0; rev && i < rows->count; i++)
        revised += rows->columns->items[rev]->longs[i] != 0;
    counter_add(outlet->board->rows, rows->count);
    counter_add(outlet->board->revisions, revised);
    outlet->has_rows = true;
}

void outlet_commit(struct outlet *outlet, uint64_t resume, int64_t reached)
{
    struct error err;
    publisher_begin(outlet->publisher, &never_stops);
    if (resume)
        outlet->numbering->mark[MARK_RESUME] = resume;
    outlet->numbering->mark[MARK_REACHED] = reached;
    publisher_mark(outlet->publisher, outlet->numbering);
    outlet->has_rows = false;
    if (!publisher_commit(outlet->publisher, &err))
        raise_failure("stop", &err);
}
