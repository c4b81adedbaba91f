#include "ctl/gateways.h"

#include <errno.h>

#include "base/control.h"

const char *gateway_role(size_t index)
{
    static const char *const roles[GATEWAYS_MAX] = {"gateway",  "gateway2", "gateway3", "gateway4",
                                                    "gateway5", "gateway6", "gateway7", "gateway8"};
    return roles[index];
}

json_t *gateways_call(const char *directory, json_t *request, struct error *err)
{
    json_auto_t *replies = json_array();
    bool ok = true;
    for (size_t i = 0; ok && i < GATEWAYS_MAX; i++) {
        json_t *reply = control_call(directory, gateway_role(i), json_incref(request), NULL, err);
        ok = reply ? json_array_append_new(replies, reply) == 0 : err->system_code == ECONNREFUSED;
    }
    json_decref(request);
    return ok && json_array_size(replies) ? json_incref(replies) : NULL;
}
