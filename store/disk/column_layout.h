/* store/disk/column_layout.h - the constants of kdb+'s column files, for their reader and writer.
 */
#pragma once

#include "base/base.h"

/* A file's first byte. */
enum { MAGIC_ITEM = 0xfb, MAGIC_PAGED = 0xfd, MAGIC_SIMPLE = 0xfe, MAGIC_OBJECT = 0xff };
#define SECOND_BYTE 0x20 /* Of a simple or paged file. */

/* Comes just before a vector's values. */
struct vector_header {
    uint8_t magic, kind, type, attribute;
    uint32_t references;
    uint64_t count;
};

#define PAGE_BYTES 4096 /* A paged file's values begin here. */
#define PAGE_DOMAIN_OFFSET 16
#define OLD_ENUM_BYTES 24 /* And those of an enumeration from before 3.6 here. */
#define OLD_ENUM_ATTRIBUTE_OFFSET 11
#define OBJECT_HEADER_BYTES 8 /* Of a list saved as an object, such as `sym`. */

#define TYPE_ENUM 20
#define TYPE_NESTED 77 /* Before 3.6, plus the type of the items. */

#define ATTRIBUTE_LETTERS "\0supg"
enum { ATTRIBUTE_UNIQUE = 2, ATTRIBUTE_PARTED = 3, ATTRIBUTE_MAX = 4 };

/* A row of a nested column is an offset into NAME#, with the item's form in the top byte. */
#define ITEM_FORM_SHIFT 56
enum { ITEM_LONG, ITEM_SHORT };
#define SHORT_ITEM_TYPE_BIAS 127
#define LONG_ITEM_ALIGNMENT 16

#define DOMAIN_NAME "sym"
