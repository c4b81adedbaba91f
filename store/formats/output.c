#include "store/formats/output.h"

#include <errno.h>
#include <stdlib.h>

#define HELD_MAX (2 * GIB)

void output_free(struct output *out)
{
    free(out->start);
    out->start = out->at = out->end = NULL;
}

static void release_output(void *out)
{
    output_free(out);
}

struct output *output_in_memory(void)
{
    struct value *memory = vector_new(TYPE_BYTE, sizeof(struct output));
    struct output *out = memset(memory->data, 0, sizeof *out);
    hold_new(release_output, out, memory);
    return out;
}

static void write_to_file(void *file, const void *data, size_t size)
{
    if (fwrite(data, 1, size, file) != size)
        raise_error("os", "cannot write the output: %s", strerror(errno));
}

struct output *output_to_file(FILE *file)
{
    struct output *out = output_in_memory();
    out->drain = write_to_file;
    out->context = file;
    return out;
}

static void drain(struct output *out, const void *data, size_t size)
{
    statement_check();
    out->drained += size;
    out->drain(out->context, data, size);
}

void output_flush(struct output *out)
{
    size_t held = output_held(out);
    if (!out->drain || !held)
        return;
    output_clear(out);
    drain(out, out->start, held);
}

void output_make_room(struct output *out, size_t size)
{
    output_flush(out);
    size_t held = output_held(out), capacity = out->end - out->start;
    if (capacity - held > size)
        return;
    if (held + size > HELD_MAX)
        raise_error("limit", "a piece of text cannot be longer than 2 GB");
    capacity = MAX(held + size + 1, MAX(2 * capacity, out->drain ? OUTPUT_BUFFER_SIZE : 256));
    char *start = realloc(out->start, capacity);
    if (!start)
        raise_error("wsfull", "no memory for %zu bytes of output", capacity);
    out->start = start;
    out->at = start + held;
    out->end = start + capacity;
}

void output_write(struct output *out, const void *data, size_t size)
{
    if (out->drain && size >= OUTPUT_BUFFER_SIZE / 4) {
        output_flush(out);
        drain(out, data, size);
    } else if (size) {
        out->at = mempcpy(output_room(out, size), data, size);
    }
}
