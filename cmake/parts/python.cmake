# The Python package's one shared library: the C library, the viewer's handler and the callbacks for ctypes.
add_library(sideband_python SHARED ${objects} python/native/bridge.c)
target_link_libraries(sideband_python PRIVATE sideband_needs sideband_viewer)
target_include_directories(sideband_python INTERFACE include)
set(package ${CMAKE_BINARY_DIR}/python/sideband)
set_target_properties(sideband_python PROPERTIES SUFFIX .so LIBRARY_OUTPUT_DIRECTORY ${package})

if(SKBUILD)
    # In a wheel the command shares that library, which lies beside it.
    target_link_libraries(sideband_python PRIVATE sideband_stages)
    get_target_property(linked sideband_command LINK_LIBRARIES)
    list(TRANSFORM linked REPLACE "^sideband_static$" sideband_python)
    set_target_properties(sideband_command PROPERTIES LINK_LIBRARIES "${linked}"
                          INSTALL_RPATH "$<IF:$<PLATFORM_ID:Darwin>,@loader_path,$ORIGIN>")
    set_target_properties(sideband_python PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
    install(TARGETS sideband_python sideband_command DESTINATION sideband COMPONENT python)
else()
    # With PYTHONPATH=build/python, the sources run as they are.
    file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/python/sideband python/sideband/*.*)
    file(MAKE_DIRECTORY ${package})
    foreach(module ${modules})
        file(CREATE_LINK ${PROJECT_SOURCE_DIR}/python/sideband/${module} ${package}/${module} SYMBOLIC)
    endforeach()
endif()
