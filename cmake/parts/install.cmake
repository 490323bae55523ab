# What `make install` installs. The pkg-config file finds its prefix from its own place.
configure_file(cmake/sideband.pc.in sideband.pc @ONLY)
set_target_properties(sideband sideband_command PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS sideband_command DESTINATION bin COMPONENT library)
install(TARGETS sideband DESTINATION lib COMPONENT library)
install(DIRECTORY include/ DESTINATION include COMPONENT library)
install(FILES ${CMAKE_BINARY_DIR}/sideband.pc DESTINATION lib/pkgconfig COMPONENT library)
install(FILES LICENSE DESTINATION share/doc/sideband COMPONENT library)
