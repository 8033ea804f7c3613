# Applications of paddle_lite::core that bring their own gflags and glog.
if(ROUTE STREQUAL "installed")
  find_package(paddle_lite CONFIG REQUIRED COMPONENTS core)
endif()
if(TARGET gflags OR TARGET glog::glog)
  message(FATAL_ERROR "paddle_lite chose a gflags or a glog for an application of the core alone.")
endif()
find_package(glog CONFIG REQUIRED)

add_library(own_gflags OBJECT own_gflags.cc)
target_link_libraries(own_gflags PRIVATE paddle_lite::core glog::glog)

add_executable(own_gflags_shared $<TARGET_OBJECTS:own_gflags>)
target_link_libraries(own_gflags_shared PRIVATE paddle_lite::core glog::glog)

find_library(glog_archive libglog.a)
find_library(gflags_archive libgflags.a)
if(glog_archive AND gflags_archive)
  add_executable(own_gflags_static $<TARGET_OBJECTS:own_gflags>)
  target_link_libraries(own_gflags_static PRIVATE
    paddle_lite::core ${glog_archive} ${gflags_archive} $<TARGET_NAME_IF_EXISTS:unwind::unwind>)
endif()
