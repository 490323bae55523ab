/* Times a reader alone, for readers.py: opens a scan and delivers every frame, decoded and in order of axes, to the
 * threads that would load it. Usage: read_frames FILE [--option value ...] */
#include <stdio.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "detector/scan.h"

typedef struct {
    sb_reader *reader;
    size_t frames, batch, batch_bytes;
    uint8_t *values;
} job;

static sb_status read_batch(void *user, size_t index, int worker, sb_error *err)
{
    const job *j = user;
    const size_t first = index * j->batch;
    return j->reader->frames->read(j->reader->frames, first, SB_MIN(j->batch, j->frames - first),
                                   j->values + worker * j->batch_bytes, err);
}

static sb_status run(int argc, char **argv, sb_error *err)
{
    sb_options options = sb_options_or_defaults(NULL);
    for (int i = 2; i + 1 < argc; i += 2)
        SB_TRY(sb_options_set(&options, argv[i] + 2, argv[i + 1], err));
    const double start_s = sb_now_s();
    sb_host host;
    job j;
    sb_host_init(&host, options.threads, options.memory_bytes);
    SB_TRY(sb_reader_open(&host, argv[1], &options.read, &j.reader, err));
    const size_t frame_bytes = sb_area(j.reader->info.detector) * sb_type_bytes(j.reader->info.type);
    j.frames = sb_area(j.reader->info.scan);
    j.batch = sb_div_up(512 << 10, frame_bytes);
    j.batch_bytes = j.batch * frame_bytes;
    SB_NEW(j.values, &host, host.threads * j.batch_bytes, "frames", err);
    SB_TRY(sb_parallel(&host, sb_div_up(j.frames, j.batch), read_batch, &j, err));
    printf("%.4f\n", sb_now_s() - start_s);
    return SB_OK;
}

int main(int argc, char **argv)
{
    sb_error err = {"name a file"};
    return argc < 2 || run(argc, argv, &err) != SB_OK ? fprintf(stderr, "%s\n", err.message) : 0;
}
