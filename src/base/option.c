#define _GNU_SOURCE /* NOLINT: for strtod_l */
#include "base/option.h"

#include <limits.h>
#include <locale.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#ifdef __APPLE__
#include <xlocale.h>
#endif

const char *sb_read_number(const char *text, double *value)
{
    char *end = NULL;
    const locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain)
        return NULL;
    *value = strtod_l(text, &end, plain);
    freelocale(plain);
    return end != text && isfinite(*value) ? end + strspn(end, " ") : NULL;
}

sb_status sb_parse_switch(void *field, const char *text, sb_error *err)
{
    int index = 1;
    if (text)
        SB_TRY(sb_parse_choice(text, "false|true", &index, err));
    *(bool *)field = index;
    return SB_OK;
}

sb_status sb_parse_number(const char *text, double low, double high, double *value, sb_error *err)
{
    double number = 0;
    const char *rest = sb_read_number(text, &number);
    if (!rest || *rest || number < low || number > high)
        return sb_fail(err, SB_BAD_OPTION, "give a number from %g to %g", low, high);
    *value = number;
    return SB_OK;
}

sb_status sb_parse_whole(const char *text, int low, int high, int *value, sb_error *err)
{
    double number = 0;
    if (sb_parse_number(text, low, high, &number, err) != SB_OK || number != floor(number))
        return sb_fail(err, SB_BAD_OPTION, "give a whole number from %d to %d", low, high);
    const char *point = strchr(text, '.');
    if (point && number != 0 && strspn(point + 1, "0") == 3 && !point[4])
        return sb_fail(err, SB_BAD_OPTION, "give a whole number with no point, which may part thousands");
    *value = (int)number;
    return SB_OK;
}

sb_status sb_parse_choice(const char *text, const char *choices, int *index, sb_error *err)
{
    int at = 0;
    for (const char *choice = choices; *choice; at++) {
        const size_t length = strcspn(choice, "|");
        if (length == strlen(text) && strncasecmp(choice, text, length) == 0) {
            *index = at;
            return SB_OK;
        }
        choice += length + (choice[length] == '|');
    }
    return sb_fail(err, SB_BAD_OPTION, "give one of %s", choices);
}

sb_status sb_parse_region(void *field, const char *text, sb_error *err)
{
    double edges[4];
    for (int i = 0; i < 4; i++) {
        text = sb_read_number(text, &edges[i]);
        if (!text || *text++ != ":,:"[i] || edges[i] != floor(edges[i]) || edges[i] > INT_MAX ||
            edges[i] < (i % 2 ? edges[i - 1] + 1 : 0))
            return sb_fail(err, SB_BAD_OPTION, "give rows and columns as R0:R1,C0:C1, each stop above its start");
    }
    *(sb_region *)field =
        (sb_region){{(int)edges[0], (int)edges[2]}, {(int)(edges[1] - edges[0]), (int)(edges[3] - edges[2])}};
    return SB_OK;
}
