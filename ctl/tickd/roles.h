/* ctl/tickd/roles.h - the plant's processes, in the order that they start. They stop in reverse. */
#pragma once

#include "ctl/tickd/site.h"

enum {
    ROLE_CAPTURE,
    ROLE_WRITER,
    ROLE_GATEWAY,
    ROLE_ENGINE = ROLE_GATEWAY + GATEWAYS_MAX,
    ROLE_COUNT
};

struct role {
    const char *name;
    /* In the new process. `control` listens on the role's socket. The process is ready once it has
     * answered there, and ends at SIGTERM. */
    bool (*run)(struct site *site, int control, struct error *err);
};

extern const struct role roles[ROLE_COUNT];

bool role_is_wanted(const struct config *config, size_t role);
