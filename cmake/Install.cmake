# The component `cxx` goes under a prefix, for find_package(torchgraft) and LD_PRELOAD.
include(CMakePackageConfigHelpers)

configure_package_config_file(cmake/torchgraftConfig.cmake.in torchgraftConfig.cmake INSTALL_DESTINATION lib/cmake/torchgraft)
write_basic_package_version_file(torchgraftConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(TARGETS torchgraft torchgraft_core LIBRARY DESTINATION lib COMPONENT cxx)
install(DIRECTORY include/torchgraft DESTINATION include COMPONENT cxx)
install(DIRECTORY licenses/ DESTINATION share/doc/torchgraft COMPONENT cxx)
install(FILES "${PROJECT_BINARY_DIR}/torchgraftConfig.cmake" "${PROJECT_BINARY_DIR}/torchgraftConfigVersion.cmake"
        DESTINATION lib/cmake/torchgraft COMPONENT cxx)
