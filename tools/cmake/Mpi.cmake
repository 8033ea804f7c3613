# Where MPI is found, sets PADDLE_LITE_HAS_MPI and adds
#   paddle_lite::mpi         core, with groups across machines and <paddle_lite/mpi.h>
#   paddle_lite_mpi_objects  the same code, for the tools and tests that link paddle_lite_internal
set(PADDLE_LITE_HAS_MPI OFF)
if(PADDLE_LITE_WITH_MPI)
  find_package(MPI 3 QUIET COMPONENTS CXX)
  if(MPI_CXX_FOUND)
    set(PADDLE_LITE_HAS_MPI ON)
  elseif(NOT PADDLE_LITE_WITH_MPI STREQUAL "AUTO")
    message(FATAL_ERROR
      "PADDLE_LITE_WITH_MPI=${PADDLE_LITE_WITH_MPI} needs MPI 3 or later. Install libopenmpi-dev, "
      "name its folder with -DMPI_HOME=DIR, or pass -DPADDLE_LITE_WITH_MPI=OFF.")
  endif()
endif()
if(NOT PADDLE_LITE_HAS_MPI)
  message(STATUS "paddle_lite: building without paddle_lite::mpi")
  return()
endif()

paddle_lite_public_headers(framework/distributed/mpi.h paddle_lite/mpi.h)

add_library(paddle_lite_mpi_objects OBJECT
  framework/distributed/multi_node/mpi_engine.cc framework/distributed/multi_node/mpi_group.cc)
target_include_directories(paddle_lite_mpi_objects PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_definitions(paddle_lite_mpi_objects PUBLIC OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
target_link_libraries(paddle_lite_mpi_objects PUBLIC MPI::MPI_CXX)

# As with the gflags part, an application may name no symbol of it, so it is an archive that is linked whole.
add_library(paddle_lite_mpi_archive STATIC $<TARGET_OBJECTS:paddle_lite_mpi_objects>)
set_target_properties(paddle_lite_mpi_archive PROPERTIES
  OUTPUT_NAME paddle_lite_mpi
  EXPORT_NAME mpi_archive)
target_link_libraries(paddle_lite_mpi_archive INTERFACE paddle_lite_core MPI::MPI_CXX ${stay_loaded})

add_library(paddle_lite_mpi INTERFACE)
add_library(paddle_lite::mpi ALIAS paddle_lite_mpi)
set_target_properties(paddle_lite_mpi PROPERTIES EXPORT_NAME mpi)
target_link_libraries(paddle_lite_mpi INTERFACE
  $<LINK_LIBRARY:WHOLE_ARCHIVE,$<TARGET_NAME:paddle_lite_mpi_archive>>)
