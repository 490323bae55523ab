/* stempy's counted data, as from the 4D Camera: for each frame, a list of the pixels that an electron hit. Frames are
 * made from the lists as they are read, and those of one position are summed. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "read/formats/hdf5.h"

#define LISTS "/electron_events/frames"
#define POSITIONS "/electron_events/scan_positions"

/* From this version on, every position has the same number of lists, and they are in order. */
enum { ORDERED_VERSION = 3, LISTS_AT_ONCE = 64 };

typedef struct {
    sb_frames stack;
    const char *path;
    hid_t id;
    /* Position p has the lists numbers[starts[p]] to numbers[starts[p + 1] - 1]. */
    size_t *starts;
    hsize_t *numbers;
} counted;

static sb_status fetch_lists(const counted *c, size_t first, hsize_t count, hvl_t *lists, sb_error *err)
{
    const hid_t there = sb_h5_temporary(H5Dget_space(c->id)), here = sb_h5_temporary(H5Screate_simple(1, &count, NULL));
    if (H5Sselect_elements(there, H5S_SELECT_SET, count, c->numbers + first) >= 0 &&
        H5Dread(c->id, sb_h5_temporary(H5Tvlen_create(H5T_NATIVE_INT64)), here, there, H5P_DEFAULT, lists) >= 0)
        return SB_OK;
    sb_h5_explain(err, "read electron events from", c->path);
    return sb_fail(err, SB_BAD_INPUT, "%s; copy it again", err->message);
}

static sb_status add_events(const counted *c, const hvl_t *list, uint16_t *frame, sb_error *err)
{
    for (const int64_t *pixel = list->p; list->len && pixel < (const int64_t *)list->p + list->len; pixel++) {
        if ((uint64_t)*pixel >= sb_area(c->stack.size))
            return sb_fail(err, SB_BAD_INPUT,
                           "%s is damaged: it has an electron outside its %d x %d detector; count the data again",
                           c->path, c->stack.size[0], c->stack.size[1]);
        if (++frame[*pixel] == UINT16_MAX)
            return sb_fail(err, SB_BAD_INPUT,
                           "%s has a pixel past the limit of %d electrons at one position; bin it less", c->path,
                           UINT16_MAX - 1);
    }
    return SB_OK;
}

static sb_status read_frames(sb_frames *stack, size_t first, size_t frames, void *out, sb_error *err)
{
    const counted *c = (counted *)stack;
    memset(out, 0, frames * sb_frame_bytes(stack));
    size_t position = first;
    sb_status status = SB_OK;
    for (size_t at = c->starts[first], end = c->starts[first + frames]; at < end && status == SB_OK;) {
        hvl_t lists[LISTS_AT_ONCE] = {0};
        const size_t count = SB_MIN(end - at, LISTS_AT_ONCE);
        sb_h5_enter();
        status = sb_h5_leave(fetch_lists(c, at, count, lists, err));
        for (size_t i = 0; i < count; i++, at++) {
            while (c->starts[position + 1] <= at)
                position++;
            if (status == SB_OK)
                status = add_events(c, &lists[i], (uint16_t *)out + (position - first) * sb_area(stack->size), err);
            free(lists[i].p); /* the library gets them from malloc() */
        }
    }
    return status;
}

static sb_status read_positions(const counted *c, hid_t file, size_t lists, int64_t *positions, sb_error *err)
{
    if (sb_h5_number(file, "/", "version") >= ORDERED_VERSION) {
        if (lists % c->stack.count)
            return sb_fail(err, SB_BAD_INPUT,
                           "%s is damaged: its %zu lists of events do not fit its %zu positions; save it again",
                           c->path, lists, c->stack.count);
        for (size_t i = 0; i < lists; i++)
            positions[i] = (int64_t)(i / (lists / c->stack.count));
        return SB_OK;
    }
    const hid_t stored = sb_h5_find(file, POSITIONS);
    bool sound = sb_h5_count(stored) == (hssize_t)lists &&
                 H5Dread(stored, H5T_NATIVE_INT64, H5S_ALL, H5S_ALL, H5P_DEFAULT, positions) >= 0;
    for (size_t i = 0; i < lists; i++)
        sound &= (uint64_t)positions[i] < c->stack.count;
    return sound ? SB_OK
                 : sb_fail(err, SB_BAD_INPUT, "%s is damaged: its scan positions do not fit its events; save it again",
                           c->path);
}

/* A counting sort, from the end, which leaves each position's start where its end was. */
static void sort_lists(counted *c, const int64_t *positions, size_t lists)
{
    for (size_t i = 0; i < lists; i++)
        c->starts[positions[i]]++;
    for (size_t p = 1; p <= c->stack.count; p++)
        c->starts[p] += c->starts[p - 1];
    for (size_t i = lists; i-- > 0;)
        c->numbers[--c->starts[positions[i]]] = i;
}

static uint64_t side(hid_t file, const char *path, const char *attribute)
{
    const double length = sb_h5_number(file, path, attribute);
    return length >= 1 && length <= SB_MOST_FRAMES ? (uint64_t)length : 0;
}

bool sb_stempy_has_events(hid_t file)
{
    return H5Tget_class(sb_h5_temporary(H5Dget_type(sb_h5_find(file, LISTS)))) == H5T_VLEN;
}

sb_status sb_stempy_open(sb_source *source, hid_t file, sb_error *err)
{
    const char *path = source->file.path;
    const hid_t id = sb_h5_find(file, LISTS);
    /* stempy calls the scan's rows Ny, but the detector's Nx. */
    const uint64_t shape[4] = {side(file, POSITIONS, "Ny"), side(file, POSITIONS, "Nx"), side(file, LISTS, "Nx"),
                               side(file, LISTS, "Ny")};
    const size_t lists = (size_t)sb_h5_count(id), positions = shape[0] * shape[1];
    source->format = "stempy";
    if (!positions || !shape[2] || !shape[3] || H5Sget_simple_extent_ndims(sb_h5_temporary(H5Dget_space(id))) != 1)
        return sb_fail(err, SB_BAD_INPUT,
                       "%s does not give the shapes of its scan and detector; save it again with stempy", path);
    if (lists == 0 || H5Dget_storage_size(id) == 0)
        return sb_fail(err, SB_INCOMPLETE, "the events in %s were never written", path);
    if (SB_MAX(lists, positions) > SB_MIN(source->file.bytes, SB_MOST_FRAMES))
        return sb_fail(err, SB_BAD_INPUT, "%s claims more frames than it can hold; its header is damaged", path);
    SB_TRY(sb_source_array(source, 4, shape, err));
    counted *c = NULL;
    SB_NEW_IN(c, &source->scope, 1, "a reader", err);
    *c = (counted){
        .stack = {.count = positions, .size = {(int)shape[2], (int)shape[3]}, .type = SB_UINT16, .read = read_frames},
        .path = path};
    SB_TRY(sb_dataset_keep(&(sb_dataset){.source = source, .id = id}, &c->id, err));
    SB_NEW_IN(c->starts, &source->scope, positions + 1, "the file's index", err);
    SB_NEW_IN(c->numbers, &source->scope, lists, "the file's index", err);
    int64_t *of_list = NULL;
    SB_NEW(of_list, source->scope.host, lists, "the file's index", err);
    const sb_status status = read_positions(c, file, lists, of_list, err);
    if (status == SB_OK)
        sort_lists(c, of_list, lists);
    sb_free(of_list);
    if (lists > positions)
        sb_source_note(source, "the frames at each position are summed");
    source->stack = &c->stack;
    return status;
}
