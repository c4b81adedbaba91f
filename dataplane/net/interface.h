/* dataplane/net/interface.h - what the kernel says of a network interface in this process's
 * namespace.
 */
#pragma once

#include <net/if.h>

#include "base/base.h"

/* All are 0 if there is no such interface. */
struct interface {
    unsigned index, flags;
    size_t mtu, queues; /* Those that it spreads received packets over. */
    uint32_t address;
    bool is_hardware;
    char name[IF_NAMESIZE];
};

struct interface interface_named(const char *name);
/* IFF_RUNNING and so on, alone. */
unsigned interface_flags(unsigned index);
