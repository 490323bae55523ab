# The GPU back ends. Their libraries are loaded at run time, so building needs only headers and, for CUDA, nvcc.
option(SIDEBAND_OPENCL "Build the OpenCL back end if its headers and VkFFT are found" ON)
option(SIDEBAND_CUDA "Build the CUDA back end if the toolkit is found" ON)
set(SIDEBAND_CUDA_ARCHITECTURES "75;80;90;100;120" CACHE STRING "Compute capabilities to compile for, oldest first")

set(gpu_folder ${PROJECT_SOURCE_DIR}/src/device/gpu)
set(gpu_generated ${CMAKE_BINARY_DIR}/generated/kernels)
set(gpu_back_ends "")
file(MAKE_DIRECTORY ${gpu_generated})
target_link_libraries(sideband_needs INTERFACE ${CMAKE_DL_LIBS})

if(SIDEBAND_OPENCL)
    find_path(OPENCL_HEADERS NAMES CL/cl.h OpenCL/opencl.h)
    find_path(VKFFT_HEADERS vkFFT.h PATH_SUFFIXES vkFFT vkfft)
endif()
if(SIDEBAND_OPENCL AND OPENCL_HEADERS AND VKFFT_HEADERS)
    list(APPEND gpu_back_ends opencl)
    set_property(SOURCE ${gpu_folder}/gpu.c ${gpu_folder}/opencl.c ${gpu_folder}/opencl_program.c
                 ${gpu_folder}/opencl_fft.c APPEND PROPERTY COMPILE_DEFINITIONS SB_WITH_OPENCL)
    # Only these headers are searched for last, so that a cross compiler keeps its own C library's.
    set_property(SOURCE ${gpu_folder}/opencl.c ${gpu_folder}/opencl_program.c ${gpu_folder}/opencl_fft.c APPEND
                 PROPERTY COMPILE_OPTIONS -idirafter${OPENCL_HEADERS} -idirafter${VKFFT_HEADERS})
    # VkFFT is 30,000 lines that only write kernels' text: optimising them would take minutes and gain nothing.
    set_property(SOURCE ${gpu_folder}/opencl_fft.c APPEND PROPERTY COMPILE_OPTIONS -O0 -w -U_FORTIFY_SOURCE
                 -fno-sanitize=all)
endif()

if(SIDEBAND_CUDA AND NOT CMAKE_CROSSCOMPILING)
    find_package(CUDAToolkit 11.8 QUIET)
endif()
if(SIDEBAND_CUDA AND CUDAToolkit_FOUND AND TARGET CUDA::cufft AND TARGET CUDA::cublas AND NOT NVCC_STATUS STREQUAL 0)
    # nvcc refuses host compilers that are newer than itself, which must not cost the whole build.
    execute_process(COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} -x cu --ptx -I${PROJECT_SOURCE_DIR}/src
                            ${gpu_folder}/kernels/stream.cl -o ${gpu_generated}/trial.ptx
                    RESULT_VARIABLE status OUTPUT_QUIET ERROR_VARIABLE complaint)
    set(NVCC_STATUS ${status} CACHE INTERNAL "")
    if(NOT NVCC_STATUS STREQUAL 0)
        message(WARNING "Building without CUDA, because nvcc does not work here:\n${complaint}")
    endif()
endif()
if(SIDEBAND_CUDA AND CUDAToolkit_FOUND AND NVCC_STATUS STREQUAL 0)
    list(APPEND gpu_back_ends cuda)
    set_property(SOURCE ${gpu_folder}/gpu.c ${gpu_folder}/cuda.c APPEND PROPERTY COMPILE_DEFINITIONS SB_WITH_CUDA)
    set_property(SOURCE ${gpu_folder}/cuda.c APPEND PROPERTY COMPILE_DEFINITIONS
                 SB_CUDA_LIBRARIES="${CUDAToolkit_LIBRARY_DIR}")
    list(TRANSFORM CUDAToolkit_INCLUDE_DIRS PREPEND -isystem OUTPUT_VARIABLE cuda_includes)
    set_property(SOURCE ${gpu_folder}/cuda.c APPEND PROPERTY COMPILE_OPTIONS ${cuda_includes})

    # Machine code for each generation that this nvcc knows, and the oldest one's PTX for cards yet to come.
    execute_process(COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} --list-gpu-code OUTPUT_VARIABLE nvcc_knows)
    list(GET SIDEBAND_CUDA_ARCHITECTURES 0 oldest)
    set(nvcc_flags -x cu --fatbin -Xfatbin=-compress-all -I${PROJECT_SOURCE_DIR}/src --diag-suppress=177
        -gencode=arch=compute_${oldest},code=compute_${oldest})
    foreach(architecture ${SIDEBAND_CUDA_ARCHITECTURES})
        if(nvcc_knows MATCHES "sm_${architecture}\n")
            list(APPEND nvcc_flags -gencode=arch=compute_${oldest},code=sm_${architecture})
        endif()
    endforeach()
    if(SIDEBAND_WERROR)
        list(APPEND nvcc_flags -Werror=all-warnings)
    endif()
endif()
message(STATUS "GPU back ends: ${gpu_back_ends}")

file(GLOB kernel_files CONFIGURE_DEPENDS ${gpu_folder}/kernels/*.cl)
file(GLOB kernel_headers CONFIGURE_DEPENDS ${gpu_folder}/kernels/*.h ${PROJECT_SOURCE_DIR}/src/math/*.h)
set(kernel_declarations "")
set(kernel_rows "")
set(kernel_sources ${gpu_generated}/all_sources.c)
foreach(file ${kernel_files})
    get_filename_component(name ${file} NAME_WE)
    set(binary "")
    set(binary_array NULL)
    if(cuda IN_LIST gpu_back_ends)
        set(binary ${gpu_generated}/${name}.fatbin)
        set(binary_array sb_binary_${name})
        # loss.cl asks for more resident groups than Turing holds. ptxas rightly ignores that there, but warns.
        set(quiet "")
        if(name STREQUAL loss)
            set(quiet -Xptxas=--disable-warnings)
        endif()
        add_custom_command(OUTPUT ${binary} DEPENDS ${file} ${kernel_headers} VERBATIM
                           COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} ${nvcc_flags} ${quiet} ${file} -o ${binary})
    endif()
    add_custom_command(
        OUTPUT ${gpu_generated}/${name}.c VERBATIM
        DEPENDS ${file} ${kernel_headers} ${binary} ${PROJECT_SOURCE_DIR}/cmake/embed_kernel.cmake
        COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR}/src -DSOURCE=device/gpu/kernels/${name}.cl -DNAME=${name}
                -DBINARY=${binary} -DOUTPUT=${gpu_generated}/${name}.c -P ${PROJECT_SOURCE_DIR}/cmake/embed_kernel.cmake)
    list(APPEND kernel_sources ${gpu_generated}/${name}.c)
    string(APPEND kernel_declarations "extern const unsigned char sb_text_${name}[], sb_binary_${name}[];\n")
    string(APPEND kernel_rows "{\"${name}\", sb_text_${name}, ${binary_array}},\n")
endforeach()
file(CONFIGURE OUTPUT ${gpu_generated}/all_sources.c CONTENT "#include \"device/gpu/driver.h\"
${kernel_declarations}const sb_gpu_source sb_gpu_sources[] = {\n${kernel_rows}{0}};\n")
target_sources(sideband_objects PRIVATE ${kernel_sources})

if(SIDEBAND_TESTS)
    # cmocka exits with 0 when every test was skipped. A failure would be printed after these last words.
    get_property(all_tests DIRECTORY PROPERTY TESTS)
    set_tests_properties(${all_tests} PROPERTIES SKIP_REGULAR_EXPRESSION "PASSED  . 0 test.*SKIPPED TEST.S.\n$")
endif()
