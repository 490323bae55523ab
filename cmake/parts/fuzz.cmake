# The libFuzzer targets, under `fuzzers`. scripts/fuzz.sh builds and runs them.
option(SIDEBAND_FUZZ "Build the fuzzers; needs Clang" OFF)
if(NOT SIDEBAND_FUZZ)
    return()
endif()

file(GLOB_RECURSE parsers CONFIGURE_DEPENDS src/base/*.c src/io/formats/*.c src/io/hdf5/*.c src/io/stacks/*.c)
foreach(name calibration input output read_options reader recorded result row_length scan_shape source values)
    list(APPEND parsers src/io/${name}.c)
endforeach()
add_library(fuzzed STATIC EXCLUDE_FROM_ALL ${parsers} src/device/packing.c src/optics/optics.c src/session/options.c
            src/device/cpu/vector/count_lz4.c src/device/cpu/vector/count_unpack.c)
target_link_libraries(fuzzed PUBLIC sideband_needs)
# The vector decoder is built for this machine's own level. Clang does not announce AddressSanitizer as GCC does.
target_compile_definitions(fuzzed PUBLIC SB_LEVEL=baseline __SANITIZE_ADDRESS__)
target_compile_options(fuzzed PUBLIC -march=native -fsanitize=fuzzer-no-link)
add_custom_target(fuzzers)

# Further arguments name the files that tests/fuzz/files.c makes of its input.
function(add_fuzzer name source)
    add_executable(fuzz_${name} EXCLUDE_FROM_ALL tests/fuzz/${source}.c)
    list(JOIN ARGN "\",\"" names)
    target_compile_definitions(fuzz_${name} PRIVATE "FILE_NAMES=\"${names}\"")
    target_link_libraries(fuzz_${name} PRIVATE fuzzed -fsanitize=fuzzer)
    add_dependencies(fuzzers fuzz_${name})
endfunction()
add_fuzzer(npy files a.npy)
add_fuzzer(merlin files a.mib a.hdr)
add_fuzzer(empad files a.xml b.raw)
add_fuzzer(gatan files a.dm4)
add_fuzzer(mrc files a_movie.mrc a_info.txt)
foreach(name calibration chunk chunk_tree options)
    add_fuzzer(${name} ${name})
endforeach()
