# What applications see: the public headers under paddle_lite/, and the installed CMake package.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# The build tree holds the installed layout, so add_subdirectory and find_package show the same
# headers. A layer's header is a link. A header from paddle_lite/ moves up beside the layers, so it
# is a copy whose includes lose their "../".
set(view ${PROJECT_BINARY_DIR}/include/paddle_lite)
file(GLOB_RECURSE stale ${view}/*)
get_property(headers GLOBAL PROPERTY PADDLE_LITE_PUBLIC_HEADERS)
foreach(header IN LISTS headers)
  set(source ${PROJECT_SOURCE_DIR}/${header})
  cmake_path(GET header PARENT_PATH folder)
  if(folder STREQUAL "paddle_lite")
    cmake_path(GET header FILENAME header)
    file(READ ${source} text)
    string(REPLACE "#include \"../" "#include \"" text "${text}")
    file(CONFIGURE OUTPUT ${view}/${header} CONTENT "@text@" @ONLY)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source})
    install(FILES ${view}/${header} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/paddle_lite)
  else()
    file(MAKE_DIRECTORY ${view}/${folder})
    file(CREATE_LINK ${source} ${view}/${header} SYMBOLIC)
    install(FILES ${source} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/paddle_lite/${folder})
  endif()
  list(REMOVE_ITEM stale ${view}/${header})
endforeach()
if(stale)
  file(REMOVE ${stale})
endif()
target_include_directories(paddle_lite_core INTERFACE
  $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)

# Separate sets, so that an application of the core alone loads nothing that names gflags, glog or MPI.
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/paddle_lite)
install(TARGETS paddle_lite_core EXPORT paddle_lite-core)
install(EXPORT paddle_lite-core NAMESPACE paddle_lite:: DESTINATION ${package_dir})
if(PADDLE_LITE_WITH_GFLAGS)
  install(TARGETS paddle_lite paddle_lite_gflags_glog_archive EXPORT paddle_lite-gflags)
  install(EXPORT paddle_lite-gflags NAMESPACE paddle_lite:: DESTINATION ${package_dir})
endif()
if(PADDLE_LITE_HAS_MPI)
  install(TARGETS paddle_lite_mpi paddle_lite_mpi_archive EXPORT paddle_lite-mpi)
  install(EXPORT paddle_lite-mpi NAMESPACE paddle_lite:: DESTINATION ${package_dir})
endif()

get_target_property(core_type paddle_lite_core TYPE)
if(PADDLE_LITE_HAS_CUDA)
  cmake_path(GET CUDAToolkit_BIN_DIR PARENT_PATH toolkit_root)
endif()
configure_file(${CMAKE_CURRENT_LIST_DIR}/PackageConfig.cmake.in package/paddle_lite-config.cmake @ONLY)
write_basic_package_version_file(package/paddle_lite-config-version.cmake
  COMPATIBILITY AnyNewerVersion)
install(DIRECTORY ${PROJECT_BINARY_DIR}/package/ DESTINATION ${package_dir})
