/* Rows of the option tables, and parsers for their values. A parser's message says what it expected; the caller adds
 * the option's name and value. */
#pragma once
#include "base/error.h"

typedef struct {
    sb_option about;
    sb_status (*parse)(void *field, const char *text, sb_error *err);
    size_t offset; /* of the field, in the table's own struct */
} sb_option_row;

sb_status sb_parse_switch(void *field, const char *text, sb_error *err); /* bool */
sb_status sb_parse_number(const char *text, double low, double high, double *value, sb_error *err);
sb_status sb_parse_whole(const char *text, int low, int high, int *value, sb_error *err);
/* `choices` is like "median|zero|none". */
sb_status sb_parse_choice(const char *text, const char *choices, int *index, sb_error *err);
/* sb_region, from R0:R1,C0:C1. */
sb_status sb_parse_region(void *field, const char *text, sb_error *err);
/* Reads a decimal number with a point, whatever the locale, and returns what follows it; NULL if there is none. */
const char *sb_read_number(const char *text, double *value);
