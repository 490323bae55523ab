# What the readers need. PKG_CONFIG_PATH picks another HDF5.
pkg_check_modules(HDF5 REQUIRED IMPORTED_TARGET hdf5>=1.10.7)
pkg_check_modules(READERS REQUIRED IMPORTED_TARGET liblz4 libzstd libdeflate zlib expat libtiff-4>=4.1)
# Homebrew's liblzf has no pkg-config file.
find_path(LZF_INCLUDE lzf.h PATH_SUFFIXES liblzf REQUIRED)
find_library(LZF_LIBRARY lzf REQUIRED)
target_include_directories(sideband_needs SYSTEM INTERFACE ${LZF_INCLUDE})
target_link_libraries(sideband_needs INTERFACE PkgConfig::HDF5 PkgConfig::READERS ${LZF_LIBRARY})

# matio links HDF5 too, so it is sought beside ours. The system's cannot be linked along with conda's libraries.
find_path(MATIO_INCLUDE matio.h HINTS ${HDF5_PREFIX}/include REQUIRED)
find_library(MATIO_LIBRARY matio HINTS ${HDF5_PREFIX}/lib REQUIRED)
if(EXISTS ${HDF5_PREFIX}/conda-meta AND NOT MATIO_INCLUDE STREQUAL ${HDF5_PREFIX}/include)
    message(WARNING "This build will read only MATLAB's v7.3 files. For the others, install libmatio in ${HDF5_PREFIX}.")
    set_source_files_properties(src/read/formats/matlab.c PROPERTIES COMPILE_DEFINITIONS SB_WITHOUT_MATIO)
    unset(MATIO_INCLUDE CACHE)
    unset(MATIO_LIBRARY CACHE)
else()
    set_source_files_properties(src/read/formats/matlab.c PROPERTIES INCLUDE_DIRECTORIES ${MATIO_INCLUDE})
    target_link_libraries(sideband_needs INTERFACE ${MATIO_LIBRARY})
endif()

# Their loops are written for the compiler to vectorise, which GCC does fully only at this level.
file(GLOB_RECURSE byte_loops CONFIGURE_DEPENDS src/read/formats/*.c src/read/hdf5/*.c src/read/stacks/*.c src/read/order/*.c)
set_source_files_properties(${byte_loops} src/base/input.c src/base/values.c PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)

add_executable(bench_read_frames EXCLUDE_FROM_ALL bench/read_frames.c)
target_link_libraries(bench_read_frames PRIVATE sideband_static sideband_needs)
