/* Files and folders that appear whole or not at all. All writing goes to a hidden name, which is renamed at the end. */
#pragma once
#include <limits.h>
#include <stdio.h>

#include "base/error.h"

typedef struct {
    sb_target target; /* its strings must last until the end */
    FILE *stream;     /* write here; failures are noticed at the end */
    char temporary[PATH_MAX];
} sb_output;

/* After SB_OK, finish with `return sb_output_end(&output, work(&output), err);`. */
sb_status sb_output_open(sb_output *output, const sb_target *target, sb_error *err);
/* From any number of threads, and past the stream. It fails at once on a full disk. */
sb_status sb_output_write_at(sb_output *output, const void *data, size_t bytes, uint64_t offset, sb_error *err);
/* Gives the file its name if `status` is SB_OK and all was written; else removes it. */
sb_status sb_output_end(sb_output *output, sb_status status, sb_error *err);

typedef struct {
    sb_target target;
    const char *const *names;
    char staging[PATH_MAX];
} sb_output_folder;

/* `names`, ending with NULL, are all the files that such a folder may hold; it may hold others' files too. A new
 * folder appears in one step. In an existing one, names[0] goes first and comes last, so it marks a whole set. */
sb_status sb_output_folder_open(sb_output_folder *folder, const sb_target *target, const char *const *names,
                                sb_error *err);

/* Fills a stream. It need not check its writes. */
typedef sb_status (*sb_writer)(FILE *stream, const void *subject, sb_error *err);
/* The one for a string. */
sb_status sb_write_text(FILE *stream, const void *text, sb_error *err);

/* Any number of threads may each write a file. */
sb_status sb_output_folder_write(const sb_output_folder *folder, const char *name, sb_writer write, const void *subject,
                                 sb_error *err);
sb_status sb_output_folder_end(sb_output_folder *folder, sb_status status, sb_error *err);

sb_status sb_write_to_file(sb_writer write, const void *subject, const sb_target *target, sb_error *err);
sb_status sb_write_to_memory(sb_writer write, const void *subject, sb_bytes *bytes, sb_error *err);

/* For a file that is written in place. `path` is for messages. */
sb_status sb_write_at(int fd, const char *path, const void *data, size_t bytes, uint64_t offset, sb_error *err);
/* The error for a system call that left its reason in errno. */
sb_status sb_write_failed(const char *path, sb_error *err);
/* The error for a file that is in the way, and that nothing shows to be part of `whole`, such as "an earlier result".
 */
sb_status sb_fail_foreign(const char *path, const char *whole, sb_error *err);
