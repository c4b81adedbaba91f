/* tests/support/fake_fs.h - a `struct fs_calls` that fails, or cuts the power, at a chosen call.
 *
 * Calls still reach the real directory, so the code under test reads it as usual, but nothing is
 * really synced. Beside it a model tracks what a disk would be sure to hold. Threads: any. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum fault {
    FAULT_NONE,
    FAULT_ONCE,      /* That call fails with EIO. */
    FAULT_DISK_FULL, /* From that call on, all that need space fail with ENOSPC. */
    FAULT_POWER,     /* That call and all later ones fail. */
};

/* What `directory` holds now counts as durable. */
void fake_fs_start(const char *directory, uint32_t seed);
void fake_fs_stop(void);

/* The fault strikes at the `call`th call from now, counting from 0. FAULT_NONE repairs the disk. */
void fake_fs_plan(enum fault fault, uint64_t call);
bool fake_fs_has_struck(void);
uint64_t fake_fs_calls(void);

/* Rewrites the directory as it might be after a power cut: writes that were not synced are kept,
 * lost or torn, and so are the names in directories that were not. Close all files first. */
void fake_fs_reboot(void);
