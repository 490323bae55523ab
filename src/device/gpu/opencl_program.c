/* Builds OpenCL programs, and keeps their binaries on disk. A file is named after a hash of all that went into it, and
 * starts with a hash of the binary, since drivers may crash on a damaged one. Whatever fails here is only a miss. */
#ifdef SB_WITH_OPENCL
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "device/gpu/opencl.h"

enum { PATH_BYTES = 1100, MOST_BINARY_BYTES = 1 << 28 };
static const uint64_t HASH_START = 0xcbf29ce484222325U;

/* FNV-1a */
static uint64_t hash(uint64_t state, const void *bytes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        state = (state ^ ((const uint8_t *)bytes)[i]) * 0x100000001b3U;
    return state;
}

void sb_opencl_choose_cache(sb_opencl *self, const char *folder, bool real)
{
    const char *caches = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    /* PoCL has a cache of its own, and asking it for a binary makes it compile every kernel, used or not. */
    if (folder)
        snprintf(self->cache_folder, sizeof self->cache_folder, "%s", folder);
    else if (real && caches && caches[0] == '/')
        snprintf(self->cache_folder, sizeof self->cache_folder, "%s/sideband", caches);
    else if (real && home && home[0] == '/')
        snprintf(self->cache_folder, sizeof self->cache_folder, "%s/.cache/sideband", home);
}

static cl_program from_binary(const sb_opencl *self, const unsigned char *binary, size_t bytes, const char *options)
{
    cl_program program =
        self->api.clCreateProgramWithBinary(self->context, 1, &self->device, &bytes, &binary, NULL, NULL);
    if (!program || self->api.clBuildProgram(program, 1, &self->device, options, NULL, NULL) == CL_SUCCESS)
        return program;
    self->api.clReleaseProgram(program);
    return NULL;
}

static cl_program recall(const sb_opencl *self, const char *path, const char *options)
{
    FILE *file = fopen(path, "rb");
    if (!file)
        return NULL;
    uint64_t header[2] = {0, 0}; /* the binary's size and hash */
    const bool sized = fread(header, sizeof header, 1, file) == 1 && header[0] && header[0] <= MOST_BINARY_BYTES;
    unsigned char *binary = sized ? malloc(header[0]) : NULL;
    const bool whole = binary && fread(binary, header[0], 1, file) == 1;
    cl_program program = whole && hash(HASH_START, binary, header[0]) == header[1]
                             ? from_binary(self, binary, header[0], options)
                             : NULL;
    free(binary);
    fclose(file);
    return program;
}

static void write_whole(const char *path, const unsigned char *binary, size_t bytes)
{
    char temporary[PATH_BYTES + 8];
    snprintf(temporary, sizeof temporary, "%s.XXXXXX", path);
    for (char *slash = strchr(temporary + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(temporary, 0700);
        *slash = '/';
    }
    const int file = mkstemp(temporary);
    if (file < 0)
        return;
    const uint64_t header[2] = {bytes, hash(HASH_START, binary, bytes)};
    const bool written =
        write(file, header, sizeof header) == sizeof header && write(file, binary, bytes) == (ssize_t)bytes;
    if (close(file) != 0 || !written || rename(temporary, path) != 0)
        unlink(temporary);
}

static void remember(const sb_opencl *self, const char *path, cl_program program)
{
    size_t bytes = 0;
    self->api.clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof bytes, &bytes, NULL);
    unsigned char *binary = bytes ? malloc(bytes) : NULL;
    if (binary &&
        self->api.clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof binary, (void *)&binary, NULL) == CL_SUCCESS)
        write_whole(path, binary, bytes);
    free(binary);
}

static sb_status explain_build(const sb_opencl *self, cl_program program, cl_int result, sb_error *err)
{
    size_t bytes = 0;
    self->api.clGetProgramBuildInfo(program, self->device, CL_PROGRAM_BUILD_LOG, 0, NULL, &bytes);
    char *log = calloc(bytes + 1, 1);
    if (log)
        self->api.clGetProgramBuildInfo(program, self->device, CL_PROGRAM_BUILD_LOG, bytes, log, NULL);
    for (char *line_end = log; line_end && (line_end = strchr(line_end, '\n'));)
        *line_end = ' ';
    sb_explain(err, "the OpenCL driver could not compile a kernel (error %d); update it or use --device cpu: %s",
               result, log ? log : "");
    free(log);
    return SB_DEVICE;
}

/* A compiler may take seconds. Afterwards the stage that it interrupted goes on. */
static sb_status report_compiling(sb_host *host, sb_error *err)
{
    const char *interrupted = host->stage;
    const sb_status status = sb_report(host, SB_STAGE_COMPILING, host->fraction, err);
    host->stage = interrupted;
    return status;
}

static sb_status compile(const sb_opencl *self, const char *text, const char *options, cl_program *program,
                         sb_error *err)
{
    cl_int result = CL_SUCCESS;
    SB_TRY(report_compiling(self->host, err));
    *program = self->api.clCreateProgramWithSource(self->context, 1, &text, NULL, &result);
    SB_TRY(sb_opencl_check(result, "clCreateProgramWithSource", err));
    result = self->api.clBuildProgram(*program, 1, &self->device, options, NULL, NULL);
    if (result == CL_SUCCESS)
        return SB_OK;
    const sb_status status = explain_build(self, *program, result, err);
    self->api.clReleaseProgram(*program);
    *program = NULL;
    return status;
}

sb_status sb_opencl_program(const sb_opencl *self, const char *text, const char *options, cl_program *program,
                            sb_error *err)
{
    if (!self->cache_folder[0])
        return compile(self, text, options, program, err);
    const char *const inputs[] = {self->identity, options, text};
    uint64_t key = HASH_START;
    for (size_t i = 0; i < SB_COUNT(inputs); i++)
        key = hash(key, inputs[i], strlen(inputs[i]) + 1);
    char path[PATH_BYTES];
    snprintf(path, sizeof path, "%s/%016" PRIx64 ".bin", self->cache_folder, key);
    *program = recall(self, path, options);
    if (*program)
        return SB_OK;
    SB_TRY(compile(self, text, options, program, err));
    remember(self, path, *program);
    return SB_OK;
}
#endif
