# What the detectors' streams need. Not through pkg-config, where libzmq asks for the headers of all that it links.
foreach(name zmq cbor)
    find_path(${name}_INCLUDE ${name}.h REQUIRED)
    find_library(${name}_LIBRARY ${name} REQUIRED)
    target_include_directories(sideband_needs SYSTEM INTERFACE ${${name}_INCLUDE})
    target_link_libraries(sideband_needs INTERFACE ${${name}_LIBRARY})
endforeach()
