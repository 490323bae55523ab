#include "io/read_options.h"

const sb_option_row sb_read_option_rows[] = {{{0}, NULL, 0}};
