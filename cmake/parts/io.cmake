# What the readers need. PKG_CONFIG_PATH picks another HDF5.
pkg_check_modules(HDF5 REQUIRED IMPORTED_TARGET hdf5>=1.10.7)
pkg_check_modules(READERS REQUIRED IMPORTED_TARGET liblz4 libzstd libdeflate expat)
target_link_libraries(sideband_needs INTERFACE PkgConfig::HDF5 PkgConfig::READERS)
