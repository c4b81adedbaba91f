/* ctl/gateway/operator.h - answers the control socket, on a thread of its own, so that an operator
 * is heard however busy the workers are. For ctl/gateway/ only. */
#pragma once

#include "ctl/gateway/client.h"

struct operator_desk;

struct operator_desk *operator_desk_open(struct gateway *gateway);
void operator_desk_close(struct operator_desk *desk);
