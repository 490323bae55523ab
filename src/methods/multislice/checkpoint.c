/* The file is a header and, once the passes have begun, their state as it lies in memory and a checksum of that. */
#include "methods/multislice/checkpoint.h"

#include <errno.h>
#include <string.h>
#include <zlib.h>

#include "base/numbers.h"
#include "base/output.h"

static const char MAGIC[32] = "sideband multislice checkpoint\n";
enum { PIECE_BYTES = 1 << 20 };

typedef struct {
    char magic[sizeof MAGIC];
    uint64_t job_sum, checkpoint_sum;
    sb_checkpoint checkpoint;
} header;

/* Of the counts, and of the options that the result depends on. */
static uint64_t job_sum(const sb_job *job)
{
    const sb_count_totals *totals = sb_counts_totals(job->scan->counts);
    json_t *options = sb_options_json(job->options);
    const char *const harmless[] = {"device", "threads", "memory", "cpu-level"};
    for (size_t i = 0; i < SB_COUNT(harmless); i++)
        json_object_del(options, harmless[i]);
    json_object_set_new(options, "version", json_pack("[sI]", sb_version(), (json_int_t)sizeof(sb_solver_state)));
    json_object_set_new(options, "optics",
                        json_pack("[ffff]", job->optics.voltage_kV, job->optics.semiangle_mrad,
                                  job->optics.scan_step_A[0], job->optics.scan_step_A[1]));
    char *text = json_dumps(options, JSON_SORT_KEYS);
    uLong sum = text ? crc32_z(0, (const Bytef *)text, strlen(text)) : 0;
    free(text);
    json_decref(options);
    sum = crc32_z(sum, (const Bytef *)&job->options->calibration.lens_nm, sizeof job->options->calibration.lens_nm);
    return (uint64_t)sum << 32 | crc32_z(0, (const Bytef *)totals->frame_sums, sb_area(totals->scan) * sizeof(double));
}

static uint64_t checkpoint_sum(const header *h)
{
    return crc32_z(0, (const Bytef *)&h->checkpoint, sizeof h->checkpoint);
}

static sb_status damaged(const sb_job *job, sb_error *err)
{
    return sb_fail(err, SB_BAD_INPUT, "%s is damaged, or is not a checkpoint; remove it, or name another --checkpoint",
                   job->options->multislice.checkpoint);
}

sb_status sb_checkpoint_read(const sb_job *job, sb_checkpoint *checkpoint, bool *found, sb_error *err)
{
    const char *path = job->options->multislice.checkpoint;
    header h;
    *found = false;
    FILE *file = *path ? fopen(path, "rb") : NULL;
    if (!file)
        return !*path || errno == ENOENT ? SB_OK : damaged(job, err);
    const bool whole = fread(&h, sizeof h, 1, file) == 1;
    fclose(file);
    if (!whole || memcmp(h.magic, MAGIC, sizeof MAGIC) != 0)
        return damaged(job, err);
    if (h.job_sum != job_sum(job))
        return SB_OK;
    if (h.checkpoint_sum != checkpoint_sum(&h))
        return damaged(job, err);
    *checkpoint = h.checkpoint;
    *found = true;
    return SB_OK;
}

/* The same walk over the state reads it or writes it. */
typedef struct {
    const sb_job *job;
    sb_course *course;
    sb_solver *solver;
    const header *header; /* NULL to read */
    FILE *file;
    uLong sum;
} transfer;

static sb_status move_bytes(transfer *t, void *bytes, size_t count, sb_error *err)
{
    if (t->header)
        fwrite(bytes, 1, count, t->file);
    else if (fread(bytes, 1, count, t->file) != count)
        return damaged(t->job, err);
    t->sum = crc32_z(t->sum, bytes, count);
    return SB_OK;
}

static sb_status move_buffer(transfer *t, sb_buffer *buffer, void *piece, sb_error *err)
{
    sb_device *device = t->solver->device;
    for (size_t at = 0; at < buffer->bytes; at += PIECE_BYTES) {
        const size_t count = SB_MIN(PIECE_BYTES, buffer->bytes - at);
        if (t->header)
            SB_TRY(device->memory->download(device, buffer, at, piece, count, err));
        SB_TRY(move_bytes(t, piece, count, err));
        if (!t->header)
            SB_TRY(device->memory->upload(device, buffer, at, piece, count, err));
    }
    return SB_OK;
}

static sb_status move_state(transfer *t, sb_error *err)
{
    sb_solver *s = t->solver;
    sb_buffer *buffers[] = {&s->model.object, &s->model.velocity, &s->model.transmission, &s->model.usual_illumination};
    char *piece = NULL;
    SB_NEW_IN(piece, &s->scope, PIECE_BYTES, "the checkpoint", err);
    SB_TRY(move_bytes(t, t->course, sizeof *t->course, err));
    SB_TRY(move_bytes(t, &s->state, sizeof s->state, err));
    SB_TRY(move_bytes(t, s->probe.shapes, s->probe.modes * s->probe.count * sizeof *s->probe.shapes, err));
    SB_TRY(move_bytes(t, s->positions.offsets, s->positions.offset_count * sizeof *s->positions.offsets, err));
    for (size_t i = 0; i < SB_COUNT(buffers); i++)
        SB_TRY(move_buffer(t, buffers[i], piece, err));
    const uint64_t sum = t->sum;
    uint64_t stored = sum;
    SB_TRY(move_bytes(t, &stored, sizeof stored, err));
    return stored == sum ? SB_OK : damaged(t->job, err);
}

sb_status sb_checkpoint_restore(const sb_job *job, sb_course *course, sb_solver *solver, sb_error *err)
{
    transfer t = {
        .job = job, .course = course, .solver = solver, .file = fopen(job->options->multislice.checkpoint, "rb")};
    if (!t.file)
        return damaged(job, err);
    const sb_status status = fseek(t.file, sizeof(header), SEEK_SET) ? damaged(job, err) : move_state(&t, err);
    fclose(t.file);
    return status == SB_OK && (course->passes < 0 || course->passes > SB_MOST_PASSES - !course->ended)
               ? damaged(job, err)
               : status;
}

static sb_status write_state(FILE *stream, const void *subject, sb_error *err)
{
    transfer t = *(const transfer *)subject;
    t.file = stream;
    fwrite(t.header, sizeof *t.header, 1, stream);
    return t.header->checkpoint.in_passes ? move_state(&t, err) : SB_OK;
}

sb_status sb_checkpoint_write(const sb_job *job, const sb_checkpoint *checkpoint, sb_course *course, sb_solver *solver,
                              sb_error *err)
{
    header h = {.job_sum = job_sum(job), .checkpoint = *checkpoint};
    memcpy(h.magic, MAGIC, sizeof MAGIC);
    h.checkpoint_sum = checkpoint_sum(&h);
    const transfer t = {.job = job, .course = course, .solver = solver, .header = &h};
    return sb_write_to_file(write_state, &t,
                            &(sb_target){.path = job->options->multislice.checkpoint, .overwrite = true}, err);
}
