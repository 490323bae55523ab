#include "read/source.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/numbers.h"

struct sb_cleanup {
    void (*release)(void *);
    void *what;
    struct sb_cleanup *older;
};

sb_status sb_source_lead(sb_source *source, const char *path, sb_error *err)
{
    if (!path)
        return SB_NO_MEMORY;
    source->file_count = 0;
    SB_TRY(sb_source_add_file(source, path, err));
    return sb_input_look(path, &source->file, err);
}

sb_status sb_source_add_file(sb_source *source, const char *path, sb_error *err)
{
    const size_t count = source->file_count;
    if (count && (strcmp(path, source->files[0]) == 0 || strcmp(path, source->files[count - 1]) == 0))
        return SB_OK;
    if (count == SB_MOST_FILES)
        return sb_fail(err, SB_BAD_INPUT, "%s has more files than the limit of %d; join them", source->file.path,
                       SB_MOST_FILES);
    if ((count & (count - 1)) == 0) { /* doubles at each power of two */
        const char **files = NULL;
        SB_NEW_IN(files, &source->scope, 2 * count + 2, "the list of files", err);
        sb_file_state *states = NULL;
        SB_NEW_IN(states, &source->scope, 2 * count + 1, "the list of files", err);
        for (size_t i = 0; i < count; i++) {
            files[i] = source->files[i];
            states[i] = source->file_states[i];
        }
        source->files = files;
        source->file_states = states;
    }
    source->file_states[count] = sb_input_state(path);
    source->files[source->file_count++] = path;
    source->files[source->file_count] = NULL;
    return SB_OK;
}

const char *sb_source_beside(sb_source *source, const char *from, const char *name, sb_error *err)
{
    const int folder_length = (int)(sb_path_name(from) - from);
    const char *last = strrchr(name, '\\') ? strrchr(name, '\\') + 1 : sb_path_name(name);
    const char *beside = sb_path_format(&source->scope, err, "%.*s%s", folder_length, from, last);
    if (!beside || last == name)
        return beside;
    if (name[0] == '/' && sb_input_exists(beside)) /* in a copied set, the old place may hold another scan by now */
        return beside;
    const char *named = sb_path_format(&source->scope, err, "%.*s%s", name[0] == '/' ? 0 : folder_length, from, name);
    return !named || sb_input_exists(named) ? named : beside;
}

sb_status sb_source_on_close(sb_source *source, void (*release)(void *), void *what, sb_error *err)
{
    struct sb_cleanup *cleanup = sb_scope_alloc(&source->scope, 1, sizeof *cleanup, "a reader", err);
    if (!cleanup) {
        release(what);
        return SB_NO_MEMORY;
    }
    *cleanup = (struct sb_cleanup){release, what, source->cleanups};
    source->cleanups = cleanup;
    return SB_OK;
}

static void destroy_lock(void *lock)
{
    pthread_mutex_destroy(lock);
}

sb_status sb_source_make_lock(sb_source *source, pthread_mutex_t *lock, sb_error *err)
{
    pthread_mutex_init(lock, NULL);
    return sb_source_on_close(source, destroy_lock, lock, err);
}

void sb_source_release(sb_source *source)
{
    for (const struct sb_cleanup *cleanup = source->cleanups; cleanup; cleanup = cleanup->older)
        cleanup->release(cleanup->what);
    for (int i = 0; i < SB_SPARE_BUFFERS; i++)
        sb_free(source->spare_buffers[i]);
    json_decref(source->about);
    sb_scope_end(&source->scope, SB_OK);
}

typedef struct {
    _Alignas(64) size_t bytes;
} buffer_header;

void *sb_source_borrow(sb_source *source, size_t bytes, sb_error *err)
{
    buffer_header *buffer = NULL;
    for (int i = 0; i < SB_SPARE_BUFFERS && !buffer; i++)
        buffer = source->spare_buffers[i] ? atomic_exchange(&source->spare_buffers[i], NULL) : NULL;
    if (!buffer || buffer->bytes < bytes) {
        sb_free(buffer);
        if (!(buffer = sb_alloc(source->scope.host, sizeof *buffer + bytes, 1, "reading the file", err)))
            return NULL;
        buffer->bytes = bytes;
    }
    return buffer + 1;
}

sb_status sb_source_give_back(sb_source *source, void *buffer, sb_status status)
{
    void *spare = (buffer_header *)buffer - 1;
    for (int i = 0; i < SB_SPARE_BUFFERS && spare; i++)
        spare = atomic_exchange(&source->spare_buffers[i], spare);
    sb_free(spare);
    return status;
}

sb_status sb_source_flat_array(sb_source *source, uint64_t offset, sb_stored_type type, sb_error *err)
{
    const size_t *frame = source->shape + source->rank - 2;
    const sb_flat_layout layout = {.offset = offset, .size = {(int)frame[0], (int)frame[1]}, .type = type};
    SB_TRY(sb_frames_flat(source, &source->file, &layout, sb_series_frames_needed(source), &source->stack, err));
    return sb_series_take_scan(source, err);
}

void sb_source_lacks(sb_source *source, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (!source->lacking.message[0])
        vsnprintf(source->lacking.message, sizeof source->lacking.message, format, arguments);
    va_end(arguments);
}

void sb_source_note(sb_source *source, const char *format, ...)
{
    sb_error note;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(note.message, sizeof note.message, format, arguments);
    va_end(arguments);
    json_array_append_new(json_object_get(source->about, "notes"), sb_json_text(note.message));
}
