#include "store/formats/text_block.h"

#include "store/formats/text_digits.h"
#include "store/formats/text_parser.h"

enum { SHOWN_BYTES_MAX = 60 };

/* Faults of a whole line. Being empty, they outrank those of its fields. */
static const char no_row[] = "";
static const char wrong_count[] = "\0 fields";

struct text_parser *text_parser_new(const struct text_layout *layout)
{
    struct text_parser *p = g_new0(struct text_parser, 1);
    p->layout = layout;
    split_init(&p->split, layout->dialect, layout->field_count);
    parser_begin_symbols(p);
    parser_begin_times(p);
    return p;
}

void text_parser_free(struct text_parser *p)
{
    if (!p)
        return;
    split_clear(&p->split);
    g_free(p->days);
    g_free(p->symbols);
    g_free(p);
}

static bool blank_from(const struct text_parser *p, size_t row, size_t field)
{
    while (field < p->split.fields && !text_length(text_trim(split_field(&p->split, row, field))))
        field++;
    return field >= p->split.fields;
}

/* END|20260401|33, where the last is the number of rows. END is a ticker too. */
static bool take_trailer(struct text_parser *p, size_t row)
{
    const struct split *s = &p->split;
    bool may_be_row =
        !p->layout->taq && p->layout->fields[COLUMN_SYM] == 0 && !blank_from(p, row, 1);
    if (!text_is(text_trim(split_field(s, row, 0)), "END") || may_be_row || !blank_from(p, row, 3))
        return false;
    int64_t rows;
    if (s->fields > 2 && quick_integer(text_trim(split_field(s, row, 2)), &rows))
        p->block->trailer_rows = MAX(p->block->trailer_rows, 0) + rows;
    return true;
}

/* Files that were joined end to end have their header more than once. */
static bool repeats_header(const struct text_parser *p, size_t row)
{
    size_t same = 0;
    for (size_t i = 0; i < p->split.fields; i++)
        same += text_is(text_trim(split_field(&p->split, row, i)), p->layout->headings[i]);
    return same + 1 >= MAX(p->split.fields, 3); /* A byte-order mark may spoil the first. */
}

static void check_shapes(struct text_parser *p)
{
    const struct split *s = &p->split;
    const struct text_layout *layout = p->layout;
    bool timed = layout->fields[COLUMN_TIME] != FIELD_NONE;
    if (!s->irregular && timed && layout->named_fields == s->fields)
        return;
    for (size_t row = 0; row < s->rows; row++) {
        if (!timed && (blank_from(p, row, 0) || take_trailer(p, row)))
            fault(p, row, 0, no_row);
        else if (s->irregular && s->causes[row])
            fault(p, row, MIN(s->found[row], s->fields) - 1, s->causes[row]);
        else if (s->irregular &&
                 (s->found[row] < layout->named_fields || s->found[row] > s->fields))
            fault(p, row, 0, wrong_count);
        else if (!blank_from(p, row, layout->named_fields))
            fault(p, row, layout->named_fields, "is under no heading");
    }
}

static char *describe_fault(const struct text_parser *p, size_t row)
{
    struct row_fault f = p->faults[row];
    if (p->split.irregular && p->split.causes[row]) {
        f.cause = p->split.causes[row];
        f.field = MIN(p->split.found[row], p->split.fields) - 1;
    } else if (f.cause == wrong_count) {
        size_t found = p->split.found[row], wanted = p->layout->named_fields;
        return g_strdup_printf(", column %zu: the line has %zu field%s, but the header has %zu",
                               MIN(found, wanted) + 1, found, found == 1 ? "" : "s", wanted);
    }
    struct text text = split_field(&p->split, row, f.field);
    g_autofree char *shown = g_utf8_make_valid(text.at, MIN(text_length(text), SHOWN_BYTES_MAX));
    return g_strdup_printf(", column %zu (%.100s): '%s%s' %s", f.field + 1,
                           p->layout->headings[f.field], shown,
                           text_length(text) > SHOWN_BYTES_MAX ? "..." : "", f.cause);
}

static void keep_good_rows(const struct text_parser *p, uint8_t *values, size_t width)
{
    for (size_t row = 0, kept = 0; row < p->split.rows; row++)
        if (!p->faults[row].cause)
            memmove(values + kept++ * width, values + row * width, width);
}

/* Gives the number of rows left. */
static size_t drop_faulty_rows(struct text_parser *p)
{
    struct text_block *block = p->block;
    size_t kept = 0;
    for (size_t row = 0; row < p->split.rows; row++) {
        const char *cause = p->faults[row].cause;
        kept += !cause;
        bool overfull = p->split.irregular && p->split.found[row] > p->split.fields;
        if (!cause || cause == no_row ||
            (!overfull &&
             (blank_from(p, row, 0) || take_trailer(p, row) || repeats_header(p, row))))
            continue;
        if (block->bad_lines++ < BLOCK_FAULTS_MAX)
            block->faults[block->bad_lines - 1] = (struct text_fault){
                block->lines + (p->split.irregular ? p->split.lines[row] : row),
                describe_fault(p, row),
            };
    }
    keep_good_rows(p, (uint8_t *)p->dates, sizeof *p->dates);
    for (size_t i = 0; i < block->column_count; i++) {
        size_t width = text_column_width(&p->layout->table->columns[i]);
        if (block->columns[i].data)
            keep_good_rows(p, (uint8_t *)block->columns[i].data + block->rows * width, width);
    }
    memset(p->faults, 0, sizeof p->faults);
    p->any_fault = false;
    return kept;
}

static void make_room(const struct text_layout *layout, struct text_block *block, size_t rows)
{
    if (!block->columns) {
        block->column_count = layout->table->column_count;
        block->columns = g_new0(struct text_column, block->column_count);
    }
    if (rows <= block->capacity)
        return;
    block->capacity = rows + rows / 8;
    block->dates = g_renew(int32_t, block->dates, block->capacity);
    for (size_t i = 0; i < block->column_count; i++) {
        const struct column_def *def = &layout->table->columns[i];
        struct text_column *column = &block->columns[i];
        if (layout->fields[i] == FIELD_NONE && i != COLUMN_TIME)
            continue;
        column->data = g_realloc_n(column->data, block->capacity, text_column_width(def));
        if (def->is_list && !column->items)
            column->items = g_string_new(NULL);
    }
}

static void empty(struct text_block *block)
{
    for (size_t i = 0; i < MIN(block->bad_lines, BLOCK_FAULTS_MAX); i++)
        g_free(block->faults[i].text);
    for (size_t i = 0; i < block->column_count; i++)
        if (block->columns[i].items)
            g_string_truncate(block->columns[i].items, 0);
    block->rows = block->lines = block->bad_lines = 0;
    block->trailer_rows = -1;
}

void text_block_clear(struct text_block *block)
{
    empty(block);
    for (size_t i = 0; i < block->column_count; i++) {
        g_free(block->columns[i].data);
        if (block->columns[i].items)
            g_string_free(block->columns[i].items, true);
    }
    g_free(block->columns);
    g_free(block->dates);
    *block = (struct text_block){0};
}

void text_parse(struct text_parser *p, char *text, size_t size, struct text_block *block)
{
    const struct text_layout *layout = p->layout;
    p->block = block;
    empty(block);
    for (size_t done = 0; done < size && (layout->skip_bad_lines || !block->bad_lines);) {
        done += split_records(&p->split, text + done, size - done, SPLIT_ROWS);
        size_t rows = block->rows + p->split.rows;
        if (rows > block->capacity) /* Enough for the rest, if it is like the lines so far. */
            make_room(layout, block,
                      rows + MIN(rows * (size - done) / done, size / layout->field_count));
        p->dates = block->dates + block->rows;
        check_shapes(p);
        parse_row_dates(p);
        for (size_t i = 0; i < block->column_count; i++)
            if (block->columns[i].data)
                parse_column(p, i);
        block->rows += p->any_fault ? drop_faulty_rows(p) : p->split.rows;
        block->lines += p->split.line_count;
    }
}
