# sideband_viewer handles a page's messages and holds its modules. It needs no socket, so a notebook can use it alone.
file(GLOB web_modules CONFIGURE_DEPENDS web/*.js)
set(embedded ${CMAKE_BINARY_DIR}/generated/web_modules.c)
set(embedder ${PROJECT_SOURCE_DIR}/cmake/embed_modules.cmake)
add_custom_command(OUTPUT ${embedded} DEPENDS ${web_modules} ${embedder}
                   COMMAND ${CMAKE_COMMAND} -D FOLDER=${PROJECT_SOURCE_DIR}/web -D OUTPUT=${embedded} -P ${embedder})
file(GLOB viewer_sources CONFIGURE_DEPENDS server/viewer/*.c)
add_library(sideband_viewer OBJECT ${viewer_sources} ${embedded})
target_include_directories(sideband_viewer PUBLIC include server)
target_link_libraries(sideband_viewer PUBLIC Threads::Threads PkgConfig::JANSSON m)
if(SIDEBAND_TESTS)
    target_link_libraries(test_viewer PRIVATE sideband_viewer)
endif()

find_path(CIVETWEB_INCLUDE civetweb.h REQUIRED)
find_library(CIVETWEB_LIBRARY civetweb REQUIRED)
file(GLOB server_sources CONFIGURE_DEPENDS server/http/*.c server/dashboard/*.c)
add_library(sideband_server OBJECT ${server_sources})
target_include_directories(sideband_server PRIVATE ${CIVETWEB_INCLUDE})
target_link_libraries(sideband_server PUBLIC sideband_viewer ${CIVETWEB_LIBRARY})

target_link_libraries(sideband_command PRIVATE sideband_server sideband_viewer)
