/* Errors, and the types that all subjects share. */
#ifndef SIDEBAND_BASE_H
#define SIDEBAND_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define SB_API __attribute__((visibility("default")))

SB_API const char *sb_version(void);
/* Seconds on the monotonic clock that the library times its stages with. */
SB_API double sb_now_s(void);

typedef enum {
    SB_OK,
    SB_BAD_OPTION, /* an option or argument is missing or absurd */
    SB_BAD_INPUT,  /* the data are damaged, ambiguous or unusable */
    SB_INCOMPLETE, /* a file is missing or shorter than it should be; it may still be growing */
    SB_IO,         /* the system refused a read or a write */
    SB_NO_MEMORY,  /* the memory limit is too low, or host or device memory ran out */
    SB_DEVICE,     /* a GPU is missing or failed */
    SB_CANCELLED,
} sb_status;

typedef struct {
    char message[1024]; /* the cause and its mend */
} sb_error;

/* For a caller's own failures, such as a callback's. The arguments may quote the old message, and err may be NULL. */
SB_API void sb_explain(sb_error *err, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Fills err and yields the status. A macro, so that static analysis sees which status comes back. */
#define sb_fail(err, status, ...) (sb_explain(err, __VA_ARGS__), (status))

/* Returns a failure from the calling function. */
#define SB_TRY(call)                     \
    do {                                 \
        const sb_status tried_ = (call); \
        if (tried_ != SB_OK)             \
            return tried_;               \
    } while (0)

typedef enum {
    SB_UINT8,
    SB_UINT16,
    SB_UINT32,
    SB_UINT64,
    SB_INT8,
    SB_INT16,
    SB_INT32,
    SB_INT64,
    SB_FLOAT32,
    SB_FLOAT64,
} sb_type;

SB_API size_t sb_type_bytes(sb_type type);
/* NumPy's name for the type. */
SB_API const char *sb_type_name(sb_type type);

/* Bytes that the caller owns until sb_bytes_free(). A zero follows them, so text can be used as a C string. */
typedef struct {
    char *data;
    size_t size;
} sb_bytes;

SB_API void sb_bytes_free(sb_bytes *bytes);

/* Rows first[0] to first[0] + size[0] - 1 of the scan, and likewise columns. */
typedef struct {
    int first[2], size[2];
} sb_region;

#ifdef __cplusplus
}
#endif

#endif
