# What the readers need. PKG_CONFIG_PATH picks another HDF5.
pkg_check_modules(HDF5 REQUIRED IMPORTED_TARGET hdf5>=1.10.7)
pkg_check_modules(READERS REQUIRED IMPORTED_TARGET liblz4 libzstd libdeflate liblzf expat)
target_link_libraries(sideband_needs INTERFACE PkgConfig::HDF5 PkgConfig::READERS)

# Their loops are written for the compiler to vectorise, which GCC does fully only at this level.
file(GLOB_RECURSE byte_loops CONFIGURE_DEPENDS src/read/formats/*.c src/read/hdf5/*.c src/read/stacks/*.c src/read/order/*.c)
set_source_files_properties(${byte_loops} src/base/input.c src/base/values.c PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)

add_executable(bench_read_frames EXCLUDE_FROM_ALL bench/read_frames.c)
target_link_libraries(bench_read_frames PRIVATE sideband_static sideband_needs)
