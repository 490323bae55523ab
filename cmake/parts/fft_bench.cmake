# FFTW is under the GPL: it goes into this benchmark and nothing else.
pkg_check_modules(FFTW QUIET IMPORTED_TARGET fftw3f)
if(SIDEBAND_TESTS AND FFTW_FOUND)
    add_executable(bench_fft bench/fft.c)
    target_link_libraries(bench_fft PRIVATE sideband_static sideband_needs PkgConfig::FFTW)
endif()
