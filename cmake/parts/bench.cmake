file(GLOB stage_sources CONFIGURE_DEPENDS bench/stages/*.c)
add_library(sideband_stages OBJECT ${stage_sources})
target_include_directories(sideband_stages PUBLIC bench)
target_link_libraries(sideband_stages PRIVATE sideband_needs)
target_include_directories(sideband_command PRIVATE bench)
# A wheel's command shares the package's library, which hides what the stages call; python.cmake puts them there.
if(NOT SKBUILD)
    target_link_libraries(sideband_command PRIVATE sideband_stages)
endif()

# FFTW is under the GPL: it goes into this benchmark and nothing else.
pkg_check_modules(FFTW QUIET IMPORTED_TARGET fftw3f)
if(SIDEBAND_TESTS AND FFTW_FOUND)
    add_executable(bench_fft bench/fft.c)
    target_link_libraries(bench_fft PRIVATE sideband_stages sideband_static sideband_needs PkgConfig::FFTW)
endif()

set(commit_file ${CMAKE_BINARY_DIR}/generated/commit.inc)
add_custom_target(commit BYPRODUCTS ${commit_file}
                  COMMAND ${CMAKE_COMMAND} -D ROOT=${PROJECT_SOURCE_DIR} -D OUTPUT=${commit_file}
                          -P ${PROJECT_SOURCE_DIR}/cmake/commit.cmake)
add_dependencies(sideband_command commit)
