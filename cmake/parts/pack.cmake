# The programs of gpu-check.sh's pack, under `packed` and in build/pack. They are the usual ones, linked again so that
# they share one copy of the kernels, which are most of their size.
if(NOT SIDEBAND_TESTS)
    return()
endif()

set(pack_folder ${CMAKE_BINARY_DIR}/pack)
add_custom_target(packed)
add_library(sideband_kernels SHARED EXCLUDE_FROM_ALL ${kernel_sources})
target_include_directories(sideband_kernels PRIVATE include src)
set_target_properties(sideband_kernels PROPERTIES C_VISIBILITY_PRESET default LIBRARY_OUTPUT_DIRECTORY ${pack_folder})
add_dependencies(sideband_kernels sideband_objects) # or both would generate those sources at once
list(TRANSFORM objects REPLACE "(.+)" "$<FILTER:\\1,EXCLUDE,generated/kernels/>" OUTPUT_VARIABLE without_kernels)

# Further arguments are libraries.
function(pack target name)
    target_sources(${target} PRIVATE ${without_kernels})
    target_link_libraries(${target} PRIVATE sideband_kernels sideband_needs ${ARGN})
    set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} BUILD_RPATH_USE_ORIGIN ON
                          RUNTIME_OUTPUT_DIRECTORY ${pack_folder} LIBRARY_OUTPUT_DIRECTORY ${pack_folder})
    add_dependencies(packed ${target})
endfunction()

add_library(packed_library SHARED EXCLUDE_FROM_ALL)
pack(packed_library sideband)
add_executable(packed_command EXCLUDE_FROM_ALL $<TARGET_OBJECTS:sideband_command>)
pack(packed_command sideband sideband_stages sideband_server sideband_viewer)
if(TARGET narrow_cublas)
    add_executable(packed_cublas EXCLUDE_FROM_ALL $<TARGET_OBJECTS:narrow_cublas>)
    pack(packed_cublas narrow_cublas CUDA::cublas CUDA::cudart)
endif()

# Every test that uses a device, in one program.
add_executable(device_tests EXCLUDE_FROM_ALL tests/pack/main.c)
pack(device_tests device_tests)
set(device_tests "")
foreach(source ${tests})
    get_filename_component(name ${source} NAME_WE)
    file(STRINGS ${source} uses REGEX "on_every_device|on_every_gpu")
    if(uses)
        add_library(packed_${name} OBJECT EXCLUDE_FROM_ALL ${source})
        target_compile_definitions(packed_${name} PRIVATE main=test_${name})
        target_link_libraries(packed_${name} PRIVATE test_support)
        target_link_libraries(device_tests PRIVATE packed_${name})
        string(APPEND device_tests "TEST(test_${name})\n")
    endif()
endforeach()
file(CONFIGURE OUTPUT ${CMAKE_BINARY_DIR}/generated/device_tests.inc CONTENT "${device_tests}")
target_include_directories(device_tests PRIVATE ${CMAKE_BINARY_DIR}/generated)
