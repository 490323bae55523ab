/* Walks the input as an HDF5 file's chunk index, from the object header whose address comes first. */
#include <stdio.h>
#include <unistd.h>

#include "fuzz.h"
#include "read/hdf5/chunk_index.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static FILE *file;
    if (size < 2)
        return 0;
    file = file ? file : tmpfile();
    REQUIRE(file && pwrite(fileno(file), data + 2, size - 2, 0) == (ssize_t)size - 2);
    sb_chunk_place places[60] = {0};
    sb_chunk_index index = {.rank = 3, .shape = {70, 1, 2}, .chunk = {1, 1, 2}, .places = places, .count = 60};
    sb_chunk_tree_read(fileno(file), size - 2, 0, sb_load_le(data, 2), &index);
    return 0;
}
