/* Puts the input in a sound HDF5 file as stempy's version, shapes, scan positions and lists of events, and reads it. */
#include <stdio.h>
#include <unistd.h>

#include "base/memory.h"
#include "fuzz.h"
#include "read/hdf5/h5.h"
#include "read/reader.h"

enum { HEADER_BYTES = 6 };

/* After the header come a position for each list, and then each list's length and pixels. Returns how many those are.
 */
static size_t write_events(hid_t file, const uint8_t *data, size_t size)
{
    static const char *const LISTS = "electron_events/frames", *const POSITIONS = "electron_events/scan_positions";
    const hsize_t count = SB_MIN(data[5], size - HEADER_BYTES);
    hvl_t lists[UINT8_MAX] = {{0}};
    size_t events = 0;
    for (size_t i = 0, at = HEADER_BYTES + count; i < count && at < size; at += 1 + lists[i++].len) {
        lists[i] = (hvl_t){.len = SB_MIN(data[at], size - at - 1), .p = (void *)(data + at + 1)};
        events += lists[i].len;
    }
    REQUIRE(sb_h5_put(file, POSITIONS, NULL, SB_INT8, 1, &count, data + HEADER_BYTES));
    const hid_t type = sb_h5_temporary(H5Tvlen_create(H5T_NATIVE_INT8));
    const hid_t space = sb_h5_temporary(H5Screate_simple(1, &count, NULL));
    const hid_t set = sb_h5_temporary(H5Dcreate2(file, LISTS, type, space, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT));
    REQUIRE(H5Dwrite(set, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, lists) >= 0);
    sb_h5_put_number(file, "/", "version", data[0]);
    for (int i = 0; i < 4; i++)
        sb_h5_put_number(file, i < 2 ? POSITIONS : LISTS, i % 2 ? "Nx" : "Ny", data[1 + i] % 16);
    return events;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < HEADER_BYTES)
        return 0;
    char path[] = "/tmp/sideband-fuzz-XXXXXX";
    hid_t file = H5I_INVALID_HID;
    sb_error err = {""};
    sb_h5_enter();
    REQUIRE(close(mkstemp(path)) == 0 && sb_h5_create(path, &file, &err) == SB_OK);
    size_t events = write_events(sb_h5_temporary(file), data, size);
    sb_h5_leave(SB_OK);
    sb_host host = {.threads = 1, .limit_bytes = 256 << 20};
    sb_reader *reader = NULL;
    if (sb_reader_open(&host, path, &(sb_read_options){0}, &reader, &err) == SB_OK) {
        const size_t values = reader->frames->count * sb_area(reader->frames->size);
        uint16_t *counts = malloc(values * sizeof *counts);
        if (reader->frames->read(reader->frames, 0, reader->frames->count, counts, &err) == SB_OK) {
            for (size_t i = 0; i < values; i++)
                events -= counts[i];
            REQUIRE(events == 0); /* none is lost, and none made up */
        }
        free(counts);
        reader->close(reader);
    }
    unlink(path);
    REQUIRE(host.used_bytes == 0);
    return 0;
}
