#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>

void sb_explain(sb_error *err, const char *format, ...)
{
    if (!err)
        return;
    sb_error next; /* the arguments may quote the old message */
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(next.message, sizeof next.message, format, arguments);
    va_end(arguments);
    *err = next;
}
