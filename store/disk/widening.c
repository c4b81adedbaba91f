#include "store/disk/widening.h"

#include <glib.h>
#include <math.h>

#include "base/clock.h"
#include "store/disk/lazy_blocks.h"
#include "store/disk/spill.h"

#define ROWS_PER_BLOCK 8192

struct widening {
    struct column_file *file;
    enum type to;
    struct spill values;
    struct lazy_blocks filled;
};

static int64_t nanoseconds_in(enum type type)
{
    return type == TYPE_TIME     ? NS_PER_MS
           : type == TYPE_SECOND ? NS_PER_SECOND
           : type == TYPE_MINUTE ? NS_PER_MINUTE
                                 : 0;
}

bool type_widens(enum type from, enum type to)
{
    if (from == TYPE_SHORT || from == TYPE_INT)
        return to == TYPE_LONG || to == TYPE_FLOAT || (from == TYPE_SHORT && to == TYPE_INT);
    return (from == TYPE_REAL && to == TYPE_FLOAT) || (nanoseconds_in(from) && to == TYPE_TIMESPAN);
}

static bool fill(void *context, size_t block, struct error *err)
{
    struct widening *widening = context;
    const struct column_shape *shape = column_file_shape(widening->file);
    uint64_t first = block * ROWS_PER_BLOCK, end = MIN(shape->rows, first + ROWS_PER_BLOCK);
    struct column from;
    if (!column_file_read(widening->file, NULL, first, end - first, &from, err))
        return false;
    void *to = widening->values.data;
    bool is_short = shape->type == TYPE_SHORT;
    int64_t scale = MAX(nanoseconds_in(shape->type), 1);
    for (uint64_t row = first; row < end; row++) {
        int32_t n =
            is_short ? ((const int16_t *)from.data)[row] : ((const int32_t *)from.data)[row];
        bool is_null = n == (is_short ? NULL_SHORT : NULL_INT);
        if (shape->type == TYPE_REAL)
            ((double *)to)[row] = ((const float *)from.data)[row];
        else if (widening->to == TYPE_FLOAT)
            ((double *)to)[row] = is_null ? NAN : (double)n;
        else if (widening->to == TYPE_INT)
            ((int32_t *)to)[row] = is_null ? NULL_INT : n;
        else if (is_null)
            ((int64_t *)to)[row] = NULL_LONG;
        else if (__builtin_mul_overflow(n, scale, (int64_t *)to + row))
            ((int64_t *)to)[row] = n < 0 ? -INT64_MAX : INT64_MAX;
    }
    return true;
}

struct widening *widening_new(struct column_file *file, enum type to, struct error *err)
{
    const struct file_image *image = column_file_image(file, 0);
    struct spill values = {.directory = image ? image->scratch_directory : NULL};
    uint64_t rows = column_file_shape(file)->rows;
    if (!spill_reserve(&values, rows * type_width(to), err))
        return NULL;
    struct widening *widening = g_new(struct widening, 1);
    *widening = (struct widening){.file = file, .to = to, .values = values};
    lazy_blocks_init(&widening->filled, (rows + ROWS_PER_BLOCK - 1) / ROWS_PER_BLOCK, fill,
                     widening);
    return widening;
}

bool widening_read(struct widening *widening, uint64_t first, uint64_t count, struct column *out,
                   struct error *err)
{
    *out =
        (struct column){FORM_PLAIN, widening->values.data, .is_mapped = widening->values.in_file};
    return !count || lazy_blocks_need(&widening->filled, first / ROWS_PER_BLOCK,
                                      (first + count - 1) / ROWS_PER_BLOCK + 1, err);
}

size_t widening_memory(const struct widening *widening)
{
    return MIN(widening->filled.filled * ROWS_PER_BLOCK * type_width(widening->to),
               widening->values.size);
}

void widening_free(struct widening *widening)
{
    if (widening) {
        spill_free(&widening->values);
        lazy_blocks_free(&widening->filled);
    }
    g_free(widening);
}
