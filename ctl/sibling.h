/* ctl/sibling.h - runs one of our programs, from the directory that this one is in. It is told to
 * stop when we end, however we do. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

/* `arguments` end in NULL. With `output`, its standard output is that pipe. Gives its pid, or 0. */
pid_t sibling_start(const char *program, const char *const *arguments, int *output,
                    struct error *err);
/* The same for tickd, waiting until it is ready. */
pid_t tickd_start(const char *const *arguments, struct error *err);

/* Both fail, with `name` in the error, unless it ends well. The second sends SIGTERM first. */
MUST_USE bool sibling_wait(pid_t pid, const char *name, struct error *err);
MUST_USE bool sibling_stop(pid_t pid, const char *name, struct error *err);
