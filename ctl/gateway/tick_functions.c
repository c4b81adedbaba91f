/* A feed or subscriber that is pointed here by mistake is told so by name. */
#include "ctl/gateway/client.h"

static struct value *refuse_publishing(void *host, struct value **arguments)
{
    (void)host, (void)arguments;
    raise_error("nyi", "publishing with .u.upd is not supported, and nothing was stored; send rows "
                       "as native packets, or use tickctl load");
}

static struct value *refuse_subscribing(void *host, struct value **arguments)
{
    (void)host, (void)arguments;
    raise_error("nyi", "subscribing with .u.sub is not supported; query the tables instead");
}

const struct host_function tick_functions[] = {
    {".u.upd", 2, refuse_publishing},
    {".u.sub", 2, refuse_subscribing},
};
const size_t tick_function_count = COUNT_OF(tick_functions);
