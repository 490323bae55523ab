/* MATLAB's default format (level 5, saved by -v6 and -v7), through matio. A compressed variable is one stream, so the
 * whole of it is read into memory when its first frame is wanted. */
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "read/formats/candidates.h"
#include "read/formats/matlab_elements.h"

static sb_file_role role(const sb_input *file)
{
    const uint8_t *mark = file->head + SB_MAT_HEADER_BYTES - 4; /* the version, and the byte order */
    return memcmp(mark, "\0\1IM", 4) == 0 || memcmp(mark, "\1\0MI", 4) == 0 ? SB_FILE_SCAN : SB_FILE_OTHER;
}

#ifdef SB_WITHOUT_MATIO
static sb_status open_matlab(sb_source *source, sb_error *err)
{
    return sb_fail(err, SB_BAD_INPUT,
                   "%s is in MATLAB's default format, and this build lacks matio; save it with -v7.3",
                   source->file.path);
}
#else
#include <matio.h>

static bool take_type(const matvar_t *variable, sb_type *type)
{
    static const enum matio_classes CLASSES[] = {MAT_C_UINT8, MAT_C_UINT16, MAT_C_UINT32, MAT_C_UINT64, MAT_C_INT8,
                                                 MAT_C_INT16, MAT_C_INT32,  MAT_C_INT64,  MAT_C_SINGLE, MAT_C_DOUBLE};
    for (*type = SB_UINT8; *type < SB_FLOAT64 && CLASSES[*type] != variable->class_type;)
        ++*type;
    return CLASSES[*type] == variable->class_type && !variable->isComplex && variable->dims &&
           variable->rank <= SB_MOST_AXES;
}

typedef struct {
    sb_candidates candidates;
    const char *wanted;
    matvar_t *best;
} search;

/* NOLINTNEXTLINE(misc-no-recursion): the name's room ends it */
static void consider(search *s, matvar_t *variable, const char *parent)
{
    char name[256];
    sb_type type;
    if (!variable || !variable->name ||
        snprintf(name, sizeof name, "%s%s%s", parent, *parent ? "." : "", variable->name) >= (int)sizeof name)
        return;
    if (variable->class_type == MAT_C_STRUCT && variable->data && variable->rank == 2 &&
        variable->dims[0] * variable->dims[1] == 1)
        for (unsigned i = 0; i < Mat_VarGetNumberOfFields(variable); i++)
            consider(s, Mat_VarGetStructFieldByIndex(variable, i, 0), name);
    if (!take_type(variable, &type) || (*s->wanted && strcmp(name, s->wanted) != 0))
        return;
    int long_axes = 0;
    for (int axis = 0; axis < variable->rank; axis++)
        long_axes += variable->dims[axis] > 1;
    const sb_grade grade = *s->wanted ? SB_KNOWN_SCAN : sb_grade_of(name, variable->rank, long_axes);
    if (sb_candidates_add(&s->candidates, "", name, grade))
        s->best = variable;
}

/* The file is open only for a moment at a time, so that a forked child shares no place in it. */
typedef struct {
    mat_t *file;
    matvar_t *holder, *array; /* the second may be a field of the first */
    size_t holder_number;
    sb_candidates candidates;
} opened;

static sb_status close_file(opened *o, sb_status status)
{
    if (o->holder)
        Mat_VarFree(o->holder);
    if (o->file)
        Mat_Close(o->file);
    return status;
}

/* Without a name, finds the likeliest array. */
static sb_status open_array(const char *path, size_t variables, const char *name, opened *o, sb_error *err)
{
    search s = {.wanted = name};
    if (!(o->file = Mat_Open(path, MAT_ACC_RDONLY)))
        return sb_fail(err, SB_BAD_INPUT, "%s does not open as a MATLAB file; save it again", path);
    for (size_t number = 0; number < variables; number++) {
        matvar_t *variable = Mat_VarReadNextInfo(o->file), *spare = variable;
        consider(&s, variable, "");
        if (s.best != o->array) {
            spare = o->holder;
            o->holder = variable;
            o->holder_number = number;
            o->array = s.best;
        }
        if (spare)
            Mat_VarFree(spare);
    }
    o->candidates = s.candidates;
    if (!o->array && *name)
        return sb_fail(err, SB_BAD_INPUT, "%s has no array of real numbers called %s; check --dataset", path, name);
    const sb_status status = sb_candidates_choose(&s.candidates, path, err);
    return o->array ? status : SB_BAD_INPUT;
}

static uint64_t array_bytes(const matvar_t *array)
{
    uint64_t bytes = Mat_SizeOfClass(array->class_type);
    for (int axis = 0; axis < array->rank; axis++)
        bytes = sb_times(bytes, array->dims[axis]);
    return bytes;
}

typedef struct {
    sb_frames stack;
    sb_source *source;
    const char *name;
    size_t variables, bytes;
    uint8_t *values;
    bool loaded;
    pthread_mutex_t lock;
} matlab;

static sb_status load(matlab *m, opened *o, sb_error *err)
{
    const char *path = m->source->file.path;
    SB_TRY(open_array(path, m->variables, m->name, o, err));
    SB_TRY(sb_mat_check_values(m->source, o->holder_number, err));
    const int count = (int)(m->bytes / Mat_SizeOfClass(o->array->class_type));
    m->loaded =
        array_bytes(o->array) == m->bytes && Mat_VarReadDataLinear(o->file, o->array, m->values, 0, 1, count) == 0;
    return m->loaded ? SB_OK
                     : sb_fail(err, SB_BAD_INPUT, "%s is damaged: its array does not decode; copy it again", path);
}

static sb_status read_part(sb_frames *stack, size_t frame, size_t skipped, size_t values, void *out, sb_error *err)
{
    matlab *m = (matlab *)stack;
    sb_status status = SB_OK;
    pthread_mutex_lock(&m->lock);
    if (!m->loaded) {
        opened o = {0};
        status = close_file(&o, load(m, &o, err));
    }
    pthread_mutex_unlock(&m->lock);
    const size_t bytes = sb_type_bytes(stack->type);
    if (status == SB_OK)
        memcpy(out, m->values + frame * sb_frame_bytes(stack) + skipped * bytes, values * bytes);
    return status;
}

static sb_status read_frames(sb_frames *stack, size_t first, size_t frames, void *out, sb_error *err)
{
    return read_part(stack, first, 0, frames * sb_area(stack->size), out, err);
}

static sb_status describe(matlab *m, opened *o, sb_error *err)
{
    sb_source *source = m->source;
    const char *path = source->file.path, *wanted = source->options->dataset;
    SB_TRY(open_array(path, m->variables, wanted + (*wanted == '/'), o, err));
    if (!(m->name = sb_path_format(&source->scope, err, "%s", o->candidates.first)))
        return SB_NO_MEMORY;
    json_object_set_new(source->about, "dataset", sb_json_text(m->name));
    uint64_t shape[SB_MOST_AXES];
    for (int axis = 0; axis < o->array->rank; axis++)
        shape[axis] = o->array->dims[o->array->rank - 1 - axis];
    SB_TRY(sb_source_array(source, o->array->rank, shape, err));
    const size_t *size = source->shape + source->rank - 2;
    m->stack = (sb_frames){.count = sb_series_frames_needed(source),
                           .size = {(int)size[0], (int)size[1]},
                           .read = read_frames,
                           .read_part = read_part};
    take_type(o->array, &m->stack.type);
    if ((m->bytes = array_bytes(o->array)) > INT_MAX)
        return sb_fail(err, SB_BAD_INPUT, "the array in %s is past this format's limit of 2 GiB; save it with -v7.3",
                       path);
    return SB_OK;
}

static sb_status open_matlab(sb_source *source, sb_error *err)
{
    matlab *m = NULL;
    opened o = {0};
    source->format = "MATLAB";
    SB_NEW_IN(m, &source->scope, 1, "a reader", err);
    m->source = source;
    SB_TRY(sb_mat_check_variables(source, &m->variables, err));
    SB_TRY(close_file(&o, describe(m, &o, err)));
    SB_NEW_IN(m->values, &source->scope, m->bytes,
              "the MATLAB array, which is read whole unless it is saved with -v7.3", err);
    SB_TRY(sb_source_make_lock(source, &m->lock, err));
    source->stack = &m->stack;
    return sb_series_take_scan(source, err);
}
#endif

const sb_format sb_matlab_format = {role, open_matlab};
