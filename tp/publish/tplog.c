#include "tp/publish/tplog.h"

#include <glib.h>
#include <inttypes.h>
#include <stdlib.h>

#include "store/formats/ipc_codes.h"
#include "store/formats/ipc_frame.h"

#define READ_BYTES MIB
#define MAGIC_SIZE 4 /* A count follows, which tick.q leaves at 0. */

struct tplog {
    struct input *input;
    uint8_t *bytes;
    size_t first, end, capacity;
    uint64_t offset, next_offset;
    bool is_drained;
    struct error failure; /* Of reading, which counts once the bytes before it are used. */
};

bool is_tplog(const struct input *input)
{
    size_t size;
    const uint8_t *head = input_head(input, &size);
    return size >= TPLOG_HEADER_SIZE && memcmp(head, TPLOG_HEADER, MAGIC_SIZE) == 0;
}

struct tplog *tplog_open(const char *path, struct error *err)
{
    struct tplog *log = g_new0(struct tplog, 1);
    uint8_t header[TPLOG_HEADER_SIZE];
    log->next_offset = sizeof header;
    if ((log->input = input_open(path, err)) &&
        (is_tplog(log->input) || error_set(err, "%s is not a tickerplant log", path)) &&
        input_read(log->input, header, sizeof header, err) > 0)
        return log;
    tplog_close(log);
    return NULL;
}

void tplog_close(struct tplog *log)
{
    if (!log)
        return;
    input_close(log->input);
    free(log->bytes);
    g_free(log);
}

enum extent { EXTENT_WHOLE, EXTENT_SHORT, EXTENT_BAD };

static enum extent skip_bytes(const uint8_t **at, const uint8_t *end, size_t count)
{
    if (count > (size_t)(end - *at))
        return EXTENT_SHORT;
    *at += count;
    return EXTENT_WHOLE;
}

static enum extent skip_items(const uint8_t **at, const uint8_t *end, int type, size_t count)
{
    if (type != TYPE_SYMBOL)
        return skip_bytes(at, end, count * type_width(type));
    const uint8_t *next = *at;
    for (; count && next < end; next++)
        count -= !*next;
    *at = next;
    return count ? EXTENT_SHORT : EXTENT_WHOLE;
}

/* Nesting only adds to the objects that are owed, so no depth can exhaust a stack. */
static enum extent measure(const uint8_t **at, const uint8_t *end)
{
    enum extent extent = EXTENT_WHOLE;
    for (uint64_t owed = 1; owed && extent == EXTENT_WHOLE; owed--) {
        if (*at == end)
            return EXTENT_SHORT;
        int type = (int8_t) * (*at)++;
        bool is_listed = type == TYPE_ANY || type_is_simple(type);
        if (type_is_simple(-type)) {
            extent = skip_items(at, end, -type, 1);
        } else if (is_listed || type == VALUE_PROJECTION || type == VALUE_COMPOSITION) {
            if (skip_bytes(at, end, is_listed + sizeof(uint32_t)))
                return EXTENT_SHORT;
            uint32_t count = load_u32(*at - sizeof count);
            if (type_is_simple(type))
                extent = skip_items(at, end, type, count);
            else
                owed += count;
        } else if (type == VALUE_DICT || type == WIRE_SORTED_DICT) {
            owed += 2;
        } else if (type == VALUE_LAMBDA) {
            extent = skip_items(at, end, TYPE_SYMBOL, 1);
            owed++;
        } else if (type >= VALUE_TABLE && type <= VALUE_EACH_LEFT) {
            extent = skip_bytes(at, end, type <= VALUE_ITERATOR);
            owed += type == VALUE_TABLE || type >= VALUE_EACH;
        } else {
            return EXTENT_BAD;
        }
    }
    return extent;
}

static void read_more(struct tplog *log)
{
    size_t held = log->end - log->first;
    if (log->first)
        memmove(log->bytes, log->bytes + log->first, held);
    log->first = 0;
    log->end = held;
    size_t wanted = MAX(READ_BYTES, held);
    uint8_t *bytes =
        held + wanted > log->capacity ? realloc(log->bytes, held + wanted) : log->bytes;
    if (bytes) {
        log->bytes = bytes;
        log->capacity = MAX(log->capacity, held + wanted);
    }
    ssize_t size = bytes ? input_read(log->input, bytes + held, wanted, &log->failure) : 0;
    log->is_drained = size <= 0;
    log->end += MAX(size, 0);
}

const uint8_t *tplog_next(struct tplog *log, size_t *size, struct error *cut)
{
    log->offset = log->next_offset;
    enum extent extent = EXTENT_SHORT;
    for (;; read_more(log)) {
        size_t held = log->end - log->first;
        const uint8_t *message = held ? log->bytes + log->first : NULL, *at = message;
        /* A power cut leaves zeros, which would read as empty lists. */
        if (held >= 6 && (*message > TYPE_SYMBOL || !load_u32(message + 2)))
            extent = EXTENT_BAD;
        else if (held)
            extent = measure(&at, message + held);
        if (extent == EXTENT_WHOLE) {
            *size = at - message;
            log->first += *size;
            log->next_offset += *size;
            return message;
        }
        if (extent == EXTENT_BAD || log->is_drained || held > IPC_MESSAGE_MAX)
            break;
    }
    if (log->first < log->end || *log->failure.text)
        error_set(cut, "%s is %s at byte %" PRIu64 "%s%s", input_path(log->input),
                  extent == EXTENT_BAD ? "damaged" : "cut short", log->offset,
                  *log->failure.text ? ": " : "", log->failure.text);
    return NULL;
}

uint64_t tplog_offset(const struct tplog *log)
{
    return log->offset;
}

double tplog_progress(const struct tplog *log)
{
    return input_progress(log->input);
}
