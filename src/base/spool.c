#include "base/spool.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

static sb_status failed(sb_error *err)
{
    return sb_fail(err, SB_IO, "cannot keep the scans' images in a temporary file (%s); free some space in %s",
                   strerror(errno), P_tmpdir);
}

sb_status sb_spool_open(sb_spool *spool, size_t count, size_t pixels, sb_error *err)
{
    *spool = (sb_spool){.file = tmpfile(), .count = count, .pixels = pixels};
    return spool->file && ftruncate(fileno(spool->file), (off_t)(count * pixels * sizeof(float))) == 0 ? SB_OK
                                                                                                       : failed(err);
}

static sb_status transfer(const sb_spool *spool, size_t index, const float *from, float *to, sb_error *err)
{
    const size_t bytes = spool->pixels * sizeof(float);
    for (size_t done = 0; done < bytes;) {
        const off_t at = (off_t)(index * bytes + done);
        const ssize_t moved = from ? pwrite(fileno(spool->file), (const char *)from + done, bytes - done, at)
                                   : pread(fileno(spool->file), (char *)to + done, bytes - done, at);
        if (moved <= 0)
            return failed(err);
        done += (size_t)moved;
    }
    return SB_OK;
}

sb_status sb_spool_put(const sb_spool *spool, size_t index, const float *values, sb_error *err)
{
    return transfer(spool, index, values, NULL, err);
}

sb_status sb_spool_get(const sb_spool *spool, size_t index, float *values, sb_error *err)
{
    return transfer(spool, index, NULL, values, err);
}

void sb_spool_close(sb_spool *spool)
{
    if (spool->file)
        fclose(spool->file);
    *spool = (sb_spool){0};
}
