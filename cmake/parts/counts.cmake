# These sources leave plain loops to the compiler, which GCC at -O2 would mostly keep scalar.
file(GLOB count_sources CONFIGURE_DEPENDS src/device/cpu/vector/count_*.c src/counts/*.c src/series/warp.c)
set_source_files_properties(${count_sources} PROPERTIES COMPILE_OPTIONS "-ftree-vectorize;-fno-trapping-math")
