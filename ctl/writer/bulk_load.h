/* ctl/writer/bulk_load.h - rows that go straight to parts, and join the plant all at once or not
 * at all. The parts wait in a folder under DIR/incoming, which the writer removes if we die. */
#pragma once

#include "store/formats/text_reader.h"
#include "store/overlap.h"

struct bulk_load;

/* `dir` is a plant's directory, and the plant is running by the time of bulk_load_commit(). */
MUST_USE struct bulk_load *bulk_load_begin(const char *dir, struct error *err);
/* Removes whatever was not committed. */
void bulk_load_end(struct bulk_load *load);

/* Writes one part; see part_write(). `def` is the plant's. About 4M rows is a good size.
 * `order` rises through the input, so that several threads may add at once. */
MUST_USE bool bulk_load_add(struct bulk_load *load, uint64_t order, const struct table_def *def,
                            int32_t date, struct partition *rows, struct error *err);

/* Says that the parts added since the last call came from one file. Borrows `def`. */
void bulk_load_seal(struct bulk_load *load, const struct table_def *def,
                    const struct text_summary *summary, const char *path);

/* For text_options: those of the plant's files, and of the ones that are sealed. */
const GArray *bulk_load_endings(const struct bulk_load *load);
/* Has the commit remove a cut row, whether the plant or a sealed file has it. */
MUST_USE bool bulk_load_withdraw(struct bulk_load *load, const struct cut_row *cut,
                                 enum equal_rows choice, struct error *err);

/* Leaves out the rows that the plant or an earlier file has, by the file's hash or else as
 * store/overlap.h and bulk_versions.h say. Returns when the rest are durable and visible. */
MUST_USE bool bulk_load_commit(struct bulk_load *load, enum equal_rows choice, struct error *err);
/* After that, how many rows a file added. They count from 0, in order of sealing. */
uint64_t bulk_load_new_rows(const struct bulk_load *load, size_t file);

/* For the writer: the file in a load's folder that storage_adopt() takes, and the removal of the
 * folders whose loads have died. */
#define BULK_LOAD_LIST "contents.json"
void bulk_load_sweep(const char *dir);
