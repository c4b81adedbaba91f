/* dataplane/feeds/native.h - the head of a `native` message. docs/native.md is the specification.
 */
#pragma once

#include "store/schema.h"

#define NATIVE_VERSION 1

/* The table's name follows, and then a value for each column. */
struct __attribute__((packed)) native_head {
    uint8_t version, name_length;
    uint16_t column_count;
    uint32_t signature;
    int32_t date;
};

/* Whether senders supply this column. */
static inline bool native_sends(const struct column_def *column)
{
    return strcmp(column->name, RECV_TIME_NAME) != 0;
}

/* The signature of the first `count` columns that are sent. Gives false if there are fewer. */
bool native_signature(const struct table_def *table, size_t count, uint32_t *signature);
