#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#include "device/gpu/driver.h"

sb_status sb_load_library(const char *const *files, const char *const *symbols, void *table, const char *advice,
                          sb_error *err)
{
    /* Drivers start threads and register exit handlers, so unloading one is not safe. */
    void *library = NULL;
    char cause[512] = "";
    for (const char *const *file = files; *file && !library; file++) {
        library = dlopen(*file, RTLD_NOW | RTLD_LOCAL);
        if (!library && file == files)
            snprintf(cause, sizeof cause, "%s", dlerror());
    }
    if (!library)
        return sb_fail(err, SB_DEVICE, "%s; %s", cause, advice);
    /* A preloaded tool, such as Oclgrind, takes the library's place just as if we had linked it. */
    void *process = dlopen(NULL, RTLD_NOW);
    if (process && dlsym(process, symbols[0]))
        library = process;
    for (size_t i = 0; symbols[i]; i++) {
        void *function = dlsym(library, symbols[i]);
        if (!function)
            return sb_fail(err, SB_DEVICE, "%s is too old to have %s; %s", files[0], symbols[i], advice);
        memcpy((char *)table + i * sizeof function, (const void *)&function, sizeof function);
    }
    return SB_OK;
}
