# The comparison with cuBLAS is a program of its own, so that the library never links it.
if(cuda IN_LIST gpu_back_ends)
    add_executable(narrow_cublas EXCLUDE_FROM_ALL bench/narrow_cublas.c)
    target_link_libraries(narrow_cublas PRIVATE sideband_static sideband_needs CUDA::cublas CUDA::cudart)
endif()
