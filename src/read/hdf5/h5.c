#include "read/hdf5/h5.h"

#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "base/input.h"

enum { MOST_TEMPORARIES = 512, LEVEL_MARK = 0 };

/* HDF5 is one state for the whole process, and most builds have no lock of their own. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_once_t watching_forks = PTHREAD_ONCE_INIT;
static _Thread_local int depth;
/* Under the lock. */
static H5E_auto2_t printer;
static void *printer_data;
static hid_t temporaries[2 * MOST_TEMPORARIES]; /* the spare half keeps room for marks */
static int temporary_count;

static void take_lock(void)
{
    pthread_mutex_lock(&lock);
}

static void drop_lock(void)
{
    pthread_mutex_unlock(&lock);
}

static void watch_forks(void)
{
    pthread_atfork(take_lock, drop_lock, drop_lock);
}

void sb_h5_enter(void)
{
    if (depth++ == 0) {
        pthread_once(&watching_forks, watch_forks);
        take_lock();
        H5Eget_auto2(H5E_DEFAULT, &printer, &printer_data);
        H5Eset_auto2(H5E_DEFAULT, NULL, NULL);
    }
    temporaries[temporary_count++] = LEVEL_MARK;
}

sb_status sb_h5_leave(sb_status status)
{
    for (hid_t id; (id = temporaries[--temporary_count]) != LEVEL_MARK;)
        H5Idec_ref(id);
    if (--depth == 0) {
        H5Eclear2(H5E_DEFAULT); /* errors that a thread leaves behind make the library complain at exit */
        H5Eset_auto2(H5E_DEFAULT, printer, printer_data);
        drop_lock();
    }
    return status;
}

hid_t sb_h5_temporary(hid_t id)
{
    if (id <= 0)
        return H5I_INVALID_HID;
    if (temporary_count >= MOST_TEMPORARIES) {
        H5Idec_ref(id);
        return H5I_INVALID_HID;
    }
    return temporaries[temporary_count++] = id;
}

bool sb_h5_close(hid_t id)
{
    sb_h5_enter();
    return sb_h5_leave(id <= 0 || H5Idec_ref(id) >= 0 ? SB_OK : SB_IO) == SB_OK;
}

typedef struct {
    char text[256];
    bool unfinished, being_written;
} reason;

static herr_t note_reason(unsigned index, const H5E_error2_t *entry, void *user)
{
    reason *why = user;
    const char *text = entry->desc ? entry->desc : "", *system = strstr(text, "error message = '");
    if (index == 0 && system) {
        system = strchr(system, '\'') + 1;
        snprintf(why->text, sizeof why->text, "%.*s", (int)strcspn(system, "'"), system);
    } else if (index == 0) {
        snprintf(why->text, sizeof why->text, "%.*s", (int)strcspn(text, "\n"), text);
    }
    why->unfinished |= entry->min_num == H5E_TRUNCATED || entry->min_num == H5E_NOTHDF5 ||
                       entry->min_num == H5E_OVERFLOW || strstr(text, "superblock");
    why->being_written |= strstr(text, "already open for write") != NULL;
    return 0;
}

static reason last_reason(void)
{
    reason why = {.text = "HDF5 gave no reason"};
    H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, note_reason, &why);
    return why;
}

void sb_h5_explain(sb_error *err, const char *verb, const char *path)
{
    const reason why = last_reason();
    sb_explain(err, "cannot %s %s: %s", verb, path, why.text);
}

static hid_t unlocked_access(void)
{
    const hid_t access = sb_h5_temporary(H5Pcreate(H5P_FILE_ACCESS));
    H5Pset_file_locking(access, false, true);
    return access;
}

/* The library shares a file among all in the process who open it through one driver, and refuses any whose locking
 * differs. Another driver than the usual keeps us apart from h5py, whichever comes first. */
static hid_t reading_access(void)
{
    const hid_t access = unlocked_access();
    H5Pset_fapl_log(access, NULL, 0, 0); /* the usual driver in all but name, when it is to log nothing */
    return access;
}

/* The newer format marks a file that a writer has open. It can be read if the writer allows that, or is this process.
 */
static hid_t join_writer(const char *path)
{
    const hid_t file = H5Fopen(path, H5F_ACC_RDONLY | H5F_ACC_SWMR_READ, unlocked_access());
    return file >= 0 ? file : H5Fopen(path, H5F_ACC_RDONLY, H5P_DEFAULT);
}

sb_status sb_h5_open(const char *path, hid_t *file, sb_error *err)
{
    sb_input input; /* for plainer words than the library's on a file that is missing or forbidden */
    SB_TRY(sb_input_look(path, &input, err));
    if ((*file = H5Fopen(path, H5F_ACC_RDONLY, reading_access())) >= 0)
        return SB_OK;
    const reason why = last_reason();
    if (why.being_written)
        return (*file = join_writer(path)) >= 0
                   ? SB_OK
                   : sb_fail(err, SB_INCOMPLETE,
                             "%s is unfinished: a program has it open for writing, or never closed it", path);
    if (why.unfinished)
        return sb_fail(err, SB_INCOMPLETE, "%s is cut short or unfinished", path);
    return sb_fail(err, SB_BAD_INPUT, "%s does not open as HDF5 (%s); copy it again", path, why.text);
}

sb_status sb_h5_create(const char *path, hid_t *file, sb_error *err)
{
    const hid_t access = unlocked_access();
    H5Pset_libver_bounds(access, H5F_LIBVER_EARLIEST, H5F_LIBVER_LATEST); /* HDF5 2 would start from a later layout */
    if ((*file = H5Fcreate(path, H5F_ACC_TRUNC, H5P_DEFAULT, access)) >= 0)
        return SB_OK;
    sb_h5_explain(err, "create", path);
    return SB_IO;
}

hid_t sb_h5_type(sb_type type)
{
    const hid_t types[] = {H5T_NATIVE_UINT8, H5T_NATIVE_UINT16, H5T_NATIVE_UINT32, H5T_NATIVE_UINT64,
                           H5T_NATIVE_INT8,  H5T_NATIVE_INT16,  H5T_NATIVE_INT32,  H5T_NATIVE_INT64,
                           H5T_NATIVE_FLOAT, H5T_NATIVE_DOUBLE};
    return types[type];
}

hid_t sb_h5_find(hid_t parent, const char *path)
{
    const hid_t access = sb_h5_temporary(H5Pcreate(H5P_LINK_ACCESS));
    H5Pset_elink_fapl(access, reading_access());
    return sb_h5_temporary(H5Oopen(parent, path, access));
}

hssize_t sb_h5_count(hid_t dataset)
{
    return H5Sget_simple_extent_npoints(sb_h5_temporary(H5Dget_space(dataset)));
}

/* An attribute or a data set. */
typedef struct {
    hid_t id, type;
    bool is_attribute;
    hssize_t count;
} stored;

static stored find_stored(hid_t parent, const char *path, const char *attribute)
{
    const hid_t object = sb_h5_find(parent, path);
    const hid_t id = attribute ? sb_h5_temporary(H5Aopen(object, attribute, H5P_DEFAULT)) : object;
    const hid_t space = sb_h5_temporary(attribute ? H5Aget_space(id) : H5Dget_space(id));
    return (stored){id, sb_h5_temporary(attribute ? H5Aget_type(id) : H5Dget_type(id)), attribute != NULL,
                    H5Sget_simple_extent_npoints(space)};
}

static bool read_stored(const stored *s, hid_t type, void *out)
{
    return (s->is_attribute ? H5Aread(s->id, type, out) : H5Dread(s->id, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, out)) >=
           0;
}

size_t sb_h5_numbers(hid_t parent, const char *path, const char *attribute, double *values, size_t room)
{
    sb_h5_enter();
    const stored s = find_stored(parent, path, attribute);
    const bool read = s.count > 0 && (size_t)s.count <= room && read_stored(&s, H5T_NATIVE_DOUBLE, values);
    sb_h5_leave(SB_OK);
    return read ? (size_t)s.count : 0;
}

double sb_h5_number(hid_t parent, const char *path, const char *attribute)
{
    double value = NAN;
    return sb_h5_numbers(parent, path, attribute, &value, 1) ? value : NAN;
}

const char *sb_h5_text(hid_t parent, const char *path, const char *attribute, char *text, size_t room)
{
    sb_h5_enter();
    const stored s = find_stored(parent, path, attribute);
    const hid_t type = sb_h5_temporary(H5Tcopy(s.type));
    const bool is_text = s.count == 1 && H5Tget_class(type) == H5T_STRING;
    char *held = NULL;
    text[0] = '\0';
    if (is_text && H5Tis_variable_str(type) > 0) {
        if (read_stored(&s, type, &held) && held)
            snprintf(text, room, "%s", held);
        H5free_memory(held);
    } else if (is_text) {
        if (H5Tset_size(type, room) < 0 || H5Tset_strpad(type, H5T_STR_NULLTERM) < 0 || !read_stored(&s, type, text))
            text[0] = '\0';
    }
    sb_h5_leave(SB_OK);
    return text;
}

static hid_t making_parents(void)
{
    const hid_t links = sb_h5_temporary(H5Pcreate(H5P_LINK_CREATE));
    H5Pset_create_intermediate_group(links, 1);
    H5Pset_char_encoding(links, H5T_CSET_UTF8);
    return links;
}

static bool put(hid_t parent, const char *path, const char *attribute, hid_t type, hid_t space, const void *values)
{
    if (attribute) {
        const hid_t made = H5Acreate2(sb_h5_find(parent, path), attribute, type, space, H5P_DEFAULT, H5P_DEFAULT);
        return H5Awrite(sb_h5_temporary(made), type, values) >= 0;
    }
    const hid_t made = H5Dcreate2(parent, path, type, space, making_parents(), H5P_DEFAULT, H5P_DEFAULT);
    const bool written = H5Dwrite(made, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, values) >= 0;
    return sb_h5_close(made) && written;
}

bool sb_h5_put(hid_t parent, const char *path, const char *attribute, sb_type type, int rank, const hsize_t *shape,
               const void *values)
{
    sb_h5_enter();
    const hid_t space = sb_h5_temporary(H5Screate_simple(rank, shape, NULL));
    return sb_h5_leave(put(parent, path, attribute, sb_h5_type(type), space, values) ? SB_OK : SB_IO) == SB_OK;
}

bool sb_h5_put_number(hid_t parent, const char *path, const char *attribute, double value)
{
    return sb_h5_put(parent, path, attribute, SB_FLOAT64, 0, NULL, &value);
}

bool sb_h5_put_text(hid_t parent, const char *path, const char *attribute, const char *text)
{
    sb_h5_enter();
    const hid_t type = sb_h5_temporary(H5Tcopy(H5T_C_S1)), space = sb_h5_temporary(H5Screate(H5S_SCALAR));
    H5Tset_size(type, H5T_VARIABLE);
    H5Tset_cset(type, H5T_CSET_UTF8);
    return sb_h5_leave(put(parent, path, attribute, type, space, &text) ? SB_OK : SB_IO) == SB_OK;
}

hid_t sb_h5_new_group(hid_t parent, const char *path)
{
    return sb_h5_temporary(H5Gcreate2(parent, path, making_parents(), H5P_DEFAULT, H5P_DEFAULT));
}
