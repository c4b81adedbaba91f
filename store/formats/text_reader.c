#include "store/formats/text_reader.h"

#define XXH_INLINE_ALL
#include <inttypes.h>
#include <stdatomic.h>
#include <xxhash.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/threads.h"
#include "store/formats/text_block.h"

#define PIECE_BYTES (256 * KIB)
#define ROUND_BYTES (64 * MIB) /* Of parsed rows. */
enum { ROUNDS = 3, ROUND_BLOCKS = 1024, FAULTS_LOGGED = BLOCK_FAULTS_MAX };

/* This file's unended last line, or an earlier one's that it goes on with. */
struct odd_line {
    struct text_ending ending;
    GString *text;
};

struct round {
    struct reader *reader;
    size_t count, made;
    struct text_block *blocks; /* ROUND_BLOCKS of them, of which `made` are set up. */

    /* Of handing it on. */
    GThread *thread;
    uint64_t order;
    const struct odd_line *cut; /* If so, its one row is to be withdrawn. */
    int64_t *nows;              /* A recvTime for each row of the longest block. */
    int32_t date_min, date_max;
    struct error err;
};

struct lane {
    struct text_parser *parser;
    GString *piece;
};

struct reader {
    struct input *input;
    const struct text_sink *sink;
    struct text_summary *summary;
    struct text_layout layout;
    struct text_head head;
    size_t row_bytes;
    size_t line; /* The first of the next round. */
    int64_t trailer_rows;
    struct lane lanes[THREADS_MAX];
    struct round rounds[ROUNDS], *filling;
    _Atomic size_t round_bytes;
    _Atomic bool found_bad_line;

    GMutex lock;     /* Over `input`, filling->count and these: */
    GString *unread; /* From the input, but in no piece yet. */
    uint64_t offset; /* Of that. */
    const GArray *endings;
    size_t endings_passed;
    GArray *cut_lines;
    struct odd_line last_line;
    bool ended, failed, overlong;
    struct error err;

    XXH3_state_t *hashes; /* For each column, then for the dates. */
    int recv_time;
    int64_t now;
};

/* Reading */

static bool read_more(struct reader *r, GString *text, size_t size)
{
    size_t start = text->len;
    g_string_set_size(text, start + size);
    ssize_t count = 0;
    size_t done = 0;
    while (done < size &&
           (count = input_read(r->input, text->str + start + done, size - done, &r->err)) > 0)
        done += count;
    g_string_truncate(text, start + done);
    r->ended = done < size;
    r->failed = count < 0;
    return !r->failed;
}

static void parse_copy(const struct reader *r, struct text lines, struct text_block *block)
{
    g_autofree char *copy = g_malloc0(text_length(lines) + 1 + 2 * TEXT_PADDING);
    memcpy(copy + TEXT_PADDING, lines.at, text_length(lines));
    copy[TEXT_PADDING + text_length(lines)] = r->layout.dialect.newline;
    struct text_parser *parser = text_parser_new(&r->layout);
    text_parse(parser, copy + TEXT_PADDING, text_length(lines) + 1, block);
    text_parser_free(parser);
}

static struct odd_line odd_line_new(struct text_ending ending, const char *end)
{
    return (struct odd_line){ending, g_string_new_len(end - ending.length, ending.length)};
}

static bool parse_odd_line(const struct reader *r, const struct odd_line *line,
                           struct text_block *block)
{
    parse_copy(r, (struct text){line->text->str, line->text->str + line->text->len}, block);
    return block->rows == 1;
}

/* `piece` is the rest of the file. */
static void note_last_line(struct reader *r, const char *piece, size_t size)
{
    struct text line = {piece + text_whole_records(r->layout.dialect, piece, size), piece + size};
    if (line.end[-1] != '\r')
        r->last_line = odd_line_new(text_ending_of(&r->head, r->offset + size, line), line.end);
}

static struct text first_cell(const struct text_column *column, enum type type)
{
    const struct list_cell *cell = column->data;
    const char *at = column->items ? column->items->str + cell->offset : column->data;
    return (struct text){
        at, at + (column->items ? cell->count * type_width(cell->type) : type_width(type))};
}

static bool first_rows_differ(const struct table_def *table, const struct text_block *a,
                              const struct text_block *b)
{
    bool differ = *a->dates != *b->dates;
    for (size_t i = 0; !differ && i < a->column_count; i++) {
        if (!a->columns[i].data)
            continue;
        struct text left = first_cell(&a->columns[i], table->columns[i].type);
        struct text right = first_cell(&b->columns[i], table->columns[i].type);
        differ = text_length(left) != text_length(right) ||
                 memcmp(left.at, right.at, text_length(left)) != 0;
    }
    return differ;
}

/* Whether another row takes the place of a line that `lines` go on with at `cut`. None does if 2.5
 * goes on as 2.50, or if a further row was appended to a whole line and spoilt it. */
static bool is_superseded(const struct reader *r, struct text lines, const char *cut)
{
    struct text_block before = {0}, after = {0};
    parse_copy(r, (struct text){lines.at, cut}, &before);
    parse_copy(r, lines, &after);
    bool is_superseded = before.rows && after.rows && (!after.bad_lines || after.faults->line) &&
                         first_rows_differ(r->layout.table, &before, &after);
    text_block_clear(&before);
    text_block_clear(&after);
    return is_superseded;
}

static void note_cut_lines(struct reader *r, const char *piece, size_t size)
{
    for (; r->endings && r->endings_passed < r->endings->len; r->endings_passed++) {
        struct text_ending ending =
            g_array_index(r->endings, struct text_ending, r->endings_passed);
        if (ending.end >= r->offset + size)
            break;
        if (ending.end <= r->offset || !text_ending_is_cut(&ending, &r->head, r->offset, piece))
            continue;
        const char *cut = piece + (ending.end - r->offset);
        if (is_superseded(r, (struct text){cut - ending.length, piece + size - 1}, cut)) {
            struct odd_line line = odd_line_new(ending, cut);
            g_array_append_val(r->cut_lines, line);
        }
    }
}

/* Puts the next whole records TEXT_PADDING bytes into `piece`, and gives their length. */
static size_t read_piece(struct reader *r, GString *piece)
{
    g_string_append_len(g_string_truncate(piece, TEXT_PADDING), r->unread->str, r->unread->len);
    size_t whole = 0;
    while (!whole) {
        size_t size = piece->len - TEXT_PADDING;
        r->overlong = size > TEXT_LINE_MAX;
        if (r->overlong || (!r->ended && !read_more(r, piece, MAX(PIECE_BYTES, size))))
            return 0;
        if (r->ended && piece->len == TEXT_PADDING)
            return 0;
        if (r->ended && piece->str[piece->len - 1] != r->layout.dialect.newline) {
            note_last_line(r, piece->str + TEXT_PADDING, piece->len - TEXT_PADDING);
            g_string_append_c(piece, r->layout.dialect.newline);
        }
        size = piece->len - TEXT_PADDING;
        whole = r->ended ? size
                         : text_whole_records(r->layout.dialect, piece->str + TEXT_PADDING, size);
    }
    note_cut_lines(r, piece->str + TEXT_PADDING, whole);
    r->offset += whole;
    size_t end = TEXT_PADDING + whole;
    g_string_append_len(g_string_truncate(r->unread, 0), piece->str + end, piece->len - end);
    g_string_set_size(piece, end + TEXT_PADDING);
    return whole;
}

static bool has_more(const struct reader *r)
{
    return !r->failed && !r->overlong && (!r->ended || r->unread->len);
}

static struct text_block *next_block(struct round *round)
{
    if (round->count == round->made)
        round->blocks[round->made++] = (struct text_block){0};
    return &round->blocks[round->count++];
}

static bool parse_pieces(void *context, size_t task, size_t lane_number)
{
    (void)task;
    struct reader *r = context;
    struct lane *lane = &r->lanes[lane_number];
    if (!lane->parser) {
        lane->parser = text_parser_new(&r->layout);
        lane->piece = g_string_new(NULL);
        memset(g_string_set_size(lane->piece, TEXT_PADDING)->str, 0, TEXT_PADDING);
    }
    while (r->round_bytes < ROUND_BYTES && !r->found_bad_line) {
        g_mutex_lock(&r->lock);
        bool wanted = r->filling->count < ROUND_BLOCKS && has_more(r);
        size_t size = wanted ? read_piece(r, lane->piece) : 0;
        struct text_block *block = size ? next_block(r->filling) : NULL;
        g_mutex_unlock(&r->lock);
        if (!block)
            break;
        text_parse(lane->parser, lane->piece->str + TEXT_PADDING, size, block);
        r->round_bytes += MAX(block->rows * r->row_bytes, size);
        if (block->bad_lines && !r->layout.skip_bad_lines)
            r->found_bad_line = true;
    }
    return true;
}

/* Goes through a parsed round in the file's order, which is what gives lines their numbers. */
static bool account(struct reader *r, const struct round *round, struct error *err)
{
    const char *path = r->layout.path;
    for (const struct text_block *b = round->blocks; b < round->blocks + round->count; b++) {
        if (b->bad_lines && !r->layout.skip_bad_lines)
            return error_set(err, "%s line %zu%s. Correct it, or use --skip-bad-lines", path,
                             r->line + b->faults[0].line, b->faults[0].text);
        for (size_t i = 0; i < b->bad_lines && r->summary->bad_lines + i < FAULTS_LOGGED; i++)
            log_warning("skipped %s line %zu%s", path, r->line + b->faults[i].line,
                        b->faults[i].text);
        if (b->trailer_rows >= 0)
            r->trailer_rows = MAX(r->trailer_rows, 0) + b->trailer_rows;
        r->summary->bad_lines += b->bad_lines;
        r->summary->rows += b->rows;
        r->line += b->lines;
    }
    if (r->failed)
        *err = r->err;
    return !r->failed &&
           (!r->overlong ||
            error_set(err, "%s line %zu is longer than %zu MB, or has a quote that is never closed",
                      path, r->line, TEXT_LINE_MAX / MIB));
}

/* The hash */

/* By id. Like the ids they outlast a file, or each of many files would hash all that came before.
 */
static GArray *symbol_hashes;
static GMutex symbol_hashes_lock;

static void hash_symbols(XXH3_state_t *hash, const uint8_t *ids, size_t count)
{
    uint64_t some[256];
    for (size_t done = 0; done < count; done += COUNT_OF(some)) {
        size_t n = MIN(count - done, COUNT_OF(some));
        for (size_t i = 0; i < n; i++)
            some[i] = g_array_index(symbol_hashes, uint64_t, load_u32(ids + (done + i) * 4));
        XXH3_128bits_update(hash, some, n * sizeof *some);
    }
}

static void hash_values(XXH3_state_t *hash, enum type type, const void *values, size_t count)
{
    if (type == TYPE_SYMBOL)
        hash_symbols(hash, values, count);
    else
        XXH3_128bits_update(hash, values, count * type_width(type));
}

static bool hash_column(void *context, size_t index, size_t lane)
{
    (void)lane;
    struct reader *r = context;
    const struct table_def *table = r->layout.table;
    XXH3_state_t *hash = &r->hashes[index];
    for (size_t i = 0; i < r->filling->count; i++) {
        const struct text_block *block = &r->filling->blocks[i];
        if (!block->rows)
            continue;
        if (index == table->column_count) {
            hash_values(hash, TYPE_DATE, block->dates, block->rows);
            continue;
        }
        const struct text_column *column = &block->columns[index];
        const struct list_cell *cells = column->data;
        if (cells && !column->items)
            hash_values(hash, table->columns[index].type, column->data, block->rows);
        for (size_t row = 0; cells && column->items && row < block->rows; row++) {
            XXH3_128bits_update(hash, &cells[row].count, sizeof cells->count);
            hash_values(hash, cells[row].type, column->items->str + cells[row].offset,
                        cells[row].count);
        }
    }
    return true;
}

static void hash_round(struct reader *r)
{
    g_mutex_lock(&symbol_hashes_lock);
    symbol_hashes = symbol_hashes ?: g_array_new(false, false, sizeof(uint64_t));
    for (symbol_id id = symbol_hashes->len; id < symbol_count(); id++) {
        uint64_t hash = XXH3_64bits(symbol_text(id), symbol_length(id));
        g_array_append_val(symbol_hashes, hash);
    }
    size_t count = r->layout.table->column_count + 1;
    if (r->filling->count > 1)
        threads_run(count, hash_column, r);
    for (size_t i = 0; r->filling->count <= 1 && i < count; i++)
        hash_column(r, i, 0);
    g_mutex_unlock(&symbol_hashes_lock);
}

/* Columns that the file lacks stay out of it, so that it survives a schema that gains some. */
static void finish_hash(const struct reader *r)
{
    const struct table_def *table = r->layout.table;
    g_autoptr(GString) parts = g_string_new(table->name);
    for (size_t i = 0; i <= table->column_count; i++) {
        XXH128_hash_t part = XXH3_128bits_digest(&r->hashes[i]);
        if (i == table->column_count || r->layout.fields[i] != FIELD_NONE)
            g_string_append_printf(parts, " %zu:%" PRIx64 ":%" PRIx64,
                                   i < table->column_count ? i + 1 : 0, part.high64, part.low64);
    }
    XXH128_hash_t whole = XXH3_128bits(parts->str, parts->len);
    g_snprintf(r->summary->hash, sizeof r->summary->hash, "%016" PRIx64 "%016" PRIx64, whole.high64,
               whole.low64);
}

/* Handing rows on */

/* Consecutive rows of one block and date. */
struct text_slice {
    struct slice slice;
    const struct round *round;
    const struct text_block *block;
    uint32_t first;
    int32_t date;
};

static bool slice_column(struct slice *slice, size_t index, struct column *out, struct error *err)
{
    (void)err;
    const struct text_slice *s = (struct text_slice *)slice;
    const struct column_def *def = &s->round->reader->layout.table->columns[index];
    const struct text_column *column = &s->block->columns[index];
    const uint8_t *data = column->data;
    if (column->items)
        *out = (struct column){.form = FORM_LISTS,
                               .data = data + s->first * sizeof(struct list_cell),
                               .items = (uint8_t *)column->items->str};
    else if (data)
        *out = (struct column){.form = def->type == TYPE_SYMBOL ? FORM_CODES32 : FORM_PLAIN,
                               .data = data + s->first * type_width(def->type)};
    else if ((int)index == s->round->reader->recv_time)
        *out = (struct column){.form = FORM_PLAIN, .data = s->round->nows};
    else
        *out = (struct column){.form = FORM_ABSENT};
    return true;
}

static void cut_by_date(const struct round *round, const struct text_block *block, GArray *slices)
{
    static const struct slice_ops ops = {.column = slice_column};
    for (size_t first = 0, end = 0; first < block->rows; first = end) {
        while (end < block->rows && block->dates[end] == block->dates[first])
            end++;
        struct text_slice slice = {
            {.ops = &ops, .rows = end - first}, round, block, first, block->dates[first]};
        g_array_append_val(slices, slice);
    }
}

static int compare_dates(const void *a, const void *b)
{
    return ((const struct text_slice *)a)->date - ((const struct text_slice *)b)->date;
}

static bool give_rows(struct round *round, int32_t date, struct partition *rows)
{
    const struct text_sink *sink = round->reader->sink;
    const struct text_layout *layout = &round->reader->layout;
    if (!round->cut)
        return sink->take(sink->context, round->order, layout->table, date, rows, &round->err);
    const struct text_ending *ending = &round->cut->ending;
    struct cut_row cut = {
        layout->path,  ending, ending->end - ending->length == layout->body_offset,
        layout->table, date,   rows};
    return sink->withdraw(sink->context, &cut, &round->err);
}

static void *hand_on(void *context)
{
    struct round *round = context;
    struct reader *r = round->reader;
    g_autoptr(GArray) slices = g_array_new(false, false, sizeof(struct text_slice));
    size_t longest = 0;
    for (const struct text_block *b = round->blocks; b < round->blocks + round->count; b++) {
        cut_by_date(round, b, slices);
        longest = MAX(longest, b->rows);
    }
    round->nows = g_renew(int64_t, round->nows, longest);
    for (size_t i = 0; i < longest; i++)
        round->nows[i] = r->now;
    g_array_sort(slices, compare_dates); /* Which is stable. */
    struct text_slice *all = (struct text_slice *)slices->data;
    round->date_min = slices->len ? all[0].date : INT32_MAX;
    round->date_max = slices->len ? all[slices->len - 1].date : INT32_MIN;
    struct slice **list = g_new(struct slice *, slices->len);
    bool ok = true;
    for (size_t i = 0; ok && i < slices->len;) {
        int32_t date = all[i].date;
        struct partition rows = {.slices = list, .in_order = true};
        for (; i < slices->len && all[i].date == date; i++) {
            list[rows.slice_count++] = &all[i].slice;
            rows.rows += all[i].slice.rows;
        }
        ok = give_rows(round, date, &rows);
    }
    g_free(list);
    return ok ? NULL : &round->err;
}

/* Gives `ok`, unless that is true and handing the round on failed. */
static bool take_outcome(struct reader *r, const struct round *round, const struct error *failure,
                         bool ok, struct error *err)
{
    r->summary->date_min = MIN(r->summary->date_min, round->date_min);
    r->summary->date_max = MAX(r->summary->date_max, round->date_max);
    if (ok && failure)
        *err = *failure;
    return ok && !failure;
}

/* Waits until the round is free. */
static bool join(struct reader *r, struct round *round, bool ok, struct error *err)
{
    return round->thread
               ? take_outcome(r, round, g_thread_join(g_steal_pointer(&round->thread)), ok, err)
               : ok;
}

static bool read_rounds(struct reader *r, struct error *err)
{
    bool ok = true;
    for (uint64_t order = 0; has_more(r); order++) {
        struct round *round = r->filling = &r->rounds[order % ROUNDS];
        if (!(ok = join(r, round, true, err)))
            break;
        round->reader = r;
        round->blocks = round->blocks ?: g_new(struct text_block, ROUND_BLOCKS);
        round->order = order;
        round->count = 0;
        r->round_bytes = 0;
        threads_run(r->ended ? 1 : threads_count(), parse_pieces, r);
        if (!(ok = account(r, round, err)))
            break;
        /* A thread costs more than a small file's rows do. */
        if (order > 0 || has_more(r) || round->count > 1)
            round->thread = g_thread_new("text-rows", hand_on, round);
        else
            ok = take_outcome(r, round, hand_on(round), true, err);
        hash_round(r);
        r->sink->progress(r->sink->context, r->input, r->summary->rows);
    }
    for (size_t i = 0; i < ROUNDS; i++)
        ok = join(r, &r->rounds[i], ok, err);
    return ok;
}

/* Odd lines */

static void describe_last_line(const struct reader *r, const struct text_block *block)
{
    r->summary->ending = r->last_line.ending;
    r->summary->ending_date = *block->dates;
    for (size_t i = COLUMN_SYM + 1; i < r->layout.table->column_count; i++)
        if (r->layout.fields[i] + 1 == (int)r->layout.field_count)
            r->summary->ending_column = i;
}

static bool take_odd_lines(struct reader *r, struct error *err)
{
    struct text_block block = {0};
    struct round round = {r, .count = 1, .blocks = &block};
    bool ok = true;
    for (size_t i = 0; ok && i < r->cut_lines->len; i++) {
        round.cut = &g_array_index(r->cut_lines, struct odd_line, i);
        ok = !parse_odd_line(r, round.cut, &block) || !hand_on(&round);
    }
    if (!ok)
        *err = round.err;
    if (r->last_line.text && parse_odd_line(r, &r->last_line, &block))
        describe_last_line(r, &block);
    g_free(round.nows);
    text_block_clear(&block);
    return ok;
}

/* Starting and ending */

static bool read_header(struct reader *r, const struct text_options *options,
                        const struct schema *schema, const struct calendar *calendar,
                        struct error *err)
{
    if (!read_more(r, r->unread, PIECE_BYTES)) {
        *err = r->err;
        return false;
    }
    if (r->unread->len == 0)
        return error_set(err, "%s is empty", input_path(r->input));
    g_autoptr(GString) head = g_string_new_len(r->unread->str, r->unread->len);
    bool lone_returns = !memchr(head->str, '\n', head->len) && memchr(head->str, '\r', head->len);
    g_string_append_c(head, lone_returns ? '\r' : '\n');
    if (!text_layout_find(&r->layout, input_path(r->input),
                          (struct text){head->str, head->str + head->len}, options, schema,
                          calendar, err))
        return false;
    r->head.table = r->layout.table->name;
    memcpy(r->head.bytes, r->unread->str, MIN(r->unread->len, TEXT_HEAD_BYTES));
    r->offset = MIN(r->layout.body_offset, r->unread->len);
    g_string_erase(r->unread, 0, r->offset);
    r->line = r->layout.body_line;

    const struct table_def *table = r->layout.table;
    g_strlcpy(r->summary->table, table->name, sizeof r->summary->table);
    r->summary->declaration = r->layout.added ? taq_master_schema : NULL;
    r->hashes = g_aligned_alloc0(table->column_count + 1, sizeof *r->hashes, CACHE_LINE);
    for (size_t i = 0; i <= table->column_count; i++)
        XXH3_128bits_reset(&r->hashes[i]);
    for (size_t i = 0; i < table->column_count; i++) {
        const struct column_def *def = &table->columns[i];
        if (r->layout.fields[i] != FIELD_NONE)
            r->row_bytes += def->is_list ? sizeof(struct list_cell) : type_width(def->type);
        if (strcmp(def->name, RECV_TIME_NAME) == 0 && def->type == TYPE_TIMESTAMP && !def->is_list)
            r->recv_time = i;
    }
    return true;
}

static void reader_free(struct reader *r)
{
    for (size_t i = 0; i < THREADS_MAX && i < threads_count(); i++) {
        text_parser_free(r->lanes[i].parser);
        if (r->lanes[i].piece)
            g_string_free(r->lanes[i].piece, true);
    }
    for (size_t i = 0; i < ROUNDS; i++) {
        for (size_t b = 0; b < r->rounds[i].made; b++)
            text_block_clear(&r->rounds[i].blocks[b]);
        g_free(r->rounds[i].blocks);
        g_free(r->rounds[i].nows);
    }
    for (size_t i = 0; i < r->cut_lines->len; i++)
        g_string_free(g_array_index(r->cut_lines, struct odd_line, i).text, true);
    g_array_unref(r->cut_lines);
    if (r->last_line.text)
        g_string_free(r->last_line.text, true);
    text_layout_clear(&r->layout);
    g_string_free(r->unread, true);
    g_aligned_free(r->hashes);
    g_free(r);
}

bool text_read(struct input *input, const struct text_options *options, const struct schema *schema,
               const struct calendar *calendar, const struct text_sink *sink,
               struct text_summary *summary, struct error *err)
{
    *summary = (struct text_summary){.date_min = INT32_MAX, .date_max = INT32_MIN};
    struct reader *r = g_new0(struct reader, 1);
    r->input = input;
    r->sink = sink;
    r->summary = summary;
    r->trailer_rows = r->recv_time = -1;
    r->unread = g_string_new(NULL);
    r->endings = options->endings;
    r->cut_lines = g_array_new(false, false, sizeof(struct odd_line));
    r->now = clock_now();

    bool ok = read_header(r, options, schema, calendar, err) && read_rounds(r, err) &&
              take_odd_lines(r, err);
    if (ok)
        finish_hash(r);
    uint64_t lines = summary->rows + summary->bad_lines;
    if (ok && r->trailer_rows >= 0 && (uint64_t)r->trailer_rows != lines)
        log_warning("%s has %" PRIu64 " rows, but its END line counts %" PRId64, input_path(input),
                    lines, r->trailer_rows);
    if (ok && r->layout.taq && r->trailer_rows < 0 && summary->ending.length)
        log_warning("%s ends with neither a newline nor an END line, so it may be cut short",
                    input_path(input));
    reader_free(r);
    return ok;
}
