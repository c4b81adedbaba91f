/* ctl/gateways.h - a plant's gateway processes, which share its ports, as an operator reaches them.
 */
#pragma once

#include <jansson.h>

#include "base/error.h"

#define GATEWAYS_MAX 8

/* "gateway", "gateway2" and so on. */
const char *gateway_role(size_t index);

/* Sends the request to each that runs, frees it, and gives the array of their replies. When none
 * runs, err->system_code is ECONNREFUSED. */
MUST_USE json_t *gateways_call(const char *directory, json_t *request, struct error *err);
