/* A plain read of memory on every thread: the floor under any step that reads as many bytes. */
#include "base/numbers.h"
#include "base/vector.h"
#include "device/device.h"

enum { VECTORS_PER_TASK = (4 << 20) / sizeof(sb_f), STREAMS = 4 };

/* Several streams at once keep more reads in flight. */
static sb_status read_part(void *argument, size_t index, int worker, sb_error *err)
{
    const sb_buffer *buffer = argument;
    const sb_i *from = (const sb_i *)buffer->handle + index * VECTORS_PER_TASK;
    const size_t count = SB_MIN(VECTORS_PER_TASK, buffer->bytes / sizeof *from - index * VECTORS_PER_TASK) / STREAMS;
    sb_i bits = {0};
    for (size_t i = 0; i < count; i++)
        bits |= (from[i] | from[count + i]) | (from[2 * count + i] | from[3 * count + i]);
    volatile sb_i kept = bits; /* or the compiler would read nothing */
    (void)kept;
    return SB_OK;
}

sb_status SB_AT_LEVEL(sb_cpu_stream)(sb_device *device, const sb_buffer *buffer, sb_error *err)
{
    sb_buffer job = *buffer;
    return sb_parallel(device->host, sb_div_up(job.bytes / sizeof(sb_f), VECTORS_PER_TASK), read_part, &job, err);
}
