/* tp/reader.h - a plant's directory, running or not, as a database. */
#pragma once

#include "store/snapshot.h"

/* Each snapshot has every row that was journalled when it was asked for; it waits for the shards
 * or fails, saying how far behind they are. plant_exists() tells whether a directory is one. */
MUST_USE struct database *reader_open(const char *directory, struct error *err);
