/* What a scan's file holds and where each value came from, for programs and for people. */
#pragma once
#include <stdio.h>

#include "read/reader.h"

/* The caller frees it. NULL if memory ran out. */
char *sb_reader_json(const sb_reader *reader);
/* An sb_writer, whose subject is an sb_reader. */
sb_status sb_write_reader_summary(FILE *stream, const void *subject, sb_error *err);
