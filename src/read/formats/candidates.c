#include "read/formats/candidates.h"

#include <stdio.h>
#include <string.h>

#include "base/numbers.h"

sb_grade sb_grade_of(const char *name, int rank, int long_axes)
{
    static const char *const KNOWN[] = {"fpd_expt/fpd_data/data", "entry/data/data", "dp"};
    if (rank < 2 || long_axes > 5)
        return SB_UNFIT;
    for (size_t i = 0; i < SB_COUNT(KNOWN); i++)
        if (strcmp(name, KNOWN[i]) == 0)
            return rank > 3 ? SB_KNOWN_SCAN : SB_KNOWN_STACK;
    return long_axes == 5 ? SB_SERIES : rank > 3 ? SB_SCAN : rank == 3 ? SB_STACK : SB_UNFIT;
}

bool sb_candidates_add(sb_candidates *c, const char *prefix, const char *name, sb_grade grade)
{
    const bool better = grade > c->grade;
    if (better) {
        *c = (sb_candidates){.grade = grade};
        snprintf(c->first, sizeof c->first, "%s%s", prefix, name);
    }
    const size_t used = strlen(c->list);
    if (grade == c->grade && grade != SB_UNFIT)
        snprintf(c->list + used, sizeof c->list - used, "%s%s%s", c->count++ ? ", " : "", prefix, name);
    return better;
}

sb_status sb_candidates_choose(const sb_candidates *c, const char *path, sb_error *err)
{
    if (c->count == 0)
        return sb_fail(err, SB_BAD_INPUT,
                       "%s holds no 3-D, 4-D or 5-D array of real numbers; name the file with the frames", path);
    if (c->count > 1)
        return sb_fail(err, SB_BAD_INPUT,
                       "%s holds %zu data sets that could be the scan; choose one with --dataset: %s", path, c->count,
                       c->list);
    return SB_OK;
}
