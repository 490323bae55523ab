/* Every unit test that uses a device, in one program. It runs the one whose name it was called by. */
#include <libgen.h>
#include <stdio.h>
#include <string.h>

/* Each is a test's main(), under another name. */
#define TEST(name) int name(int argc, char **argv);
#include "device_tests.inc"
#undef TEST

int main(int argc, char **argv)
{
    const char *called = basename(argv[0]);
#define TEST(name)                  \
    if (strcmp(called, #name) == 0) \
        return name(argc, argv);
#include "device_tests.inc" /* NOLINT(readability-duplicate-include) */
    fprintf(stderr, "There is no test %s; call this program through a link such as test_gpu.\n", called);
    return 2;
}
