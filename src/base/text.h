/* Building a line of text in pieces. */
#pragma once
#include <stddef.h>

/* Adds to the end of a text, as far as its `bytes` have room. */
void sb_append(char *text, size_t bytes, const char *format, ...) __attribute__((format(printf, 3, 4)));
