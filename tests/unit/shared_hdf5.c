/* A program may use the same HDF5 library as we do, as h5py does under conda, and have the scan's file open. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

#include <cmocka.h>

#include "read/hdf5/h5.h"
#include "read/reader.h"

static const int16_t COUNTS[2][3][1][2] = {{{{1, 2}}, {{3, 4}}, {{5, 6}}}, {{{7, 8}}, {{9, 10}}, {{11, 12}}}};

static sb_reader *open_and_compare(sb_host *host, const char *path)
{
    sb_reader *reader = NULL;
    sb_error err = {""};
    int16_t values[sizeof COUNTS / sizeof(int16_t)];
    sb_reader_open(host, path, &(sb_read_options){0}, &reader, &err);
    assert_string_equal(err.message, "");
    assert_int_equal(reader->frames->read(reader->frames, 0, 6, values, &err), SB_OK);
    assert_memory_equal(values, COUNTS, sizeof COUNTS);
    return reader;
}

static void share_file(H5F_libver_t format)
{
    char path[] = "/tmp/sideband-test-XXXXXX";
    sb_host host = {.threads = 1, .limit_bytes = 256 << 20};
    assert_int_equal(close(mkstemp(path)), 0);
    const hid_t access = H5Pcreate(H5P_FILE_ACCESS), creation = H5Pcreate(H5P_DATASET_CREATE);
    H5Pset_libver_bounds(access, format, H5F_LIBVER_LATEST);
    H5Pset_layout(creation, H5D_COMPACT); /* which the library reads, so that the reader keeps the file open */
    hid_t file = H5Fcreate(path, H5F_ACC_TRUNC, H5P_DEFAULT, access);
    const hid_t space = H5Screate_simple(4, (hsize_t[]){2, 3, 1, 2}, NULL);
    const hid_t set = H5Dcreate2(file, "a", H5T_NATIVE_INT16, space, H5P_DEFAULT, creation, H5P_DEFAULT);
    assert_true(H5Dwrite(set, H5T_NATIVE_INT16, H5S_ALL, H5S_ALL, H5P_DEFAULT, COUNTS) >= 0);
    assert_true(H5Dclose(set) >= 0 && H5Fflush(file, H5F_SCOPE_LOCAL) >= 0);
    sb_reader *reader = open_and_compare(&host, path);
    reader->close(reader);
    H5Fclose(file);

    reader = open_and_compare(&host, path);
    file = H5Fopen(path, H5F_ACC_RDONLY, H5P_DEFAULT);
    assert_true(file >= 0);
    reader->close(reader);
    reader = open_and_compare(&host, path);
    reader->close(reader);
    assert_true(H5Fclose(file) >= 0 && H5Sclose(space) >= 0 && H5Pclose(creation) >= 0 && H5Pclose(access) >= 0);
    unlink(path);
}

static void either_may_open_the_file_first(void **state)
{
    share_file(H5F_LIBVER_EARLIEST);
    share_file(H5F_LIBVER_LATEST);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(either_may_open_the_file_first)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
