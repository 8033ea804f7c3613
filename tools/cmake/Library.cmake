# The library's targets:
#   paddle_lite::core         the runtime, static or shared as BUILD_SHARED_LIBS says
#   paddle_lite::paddle_lite  core, with the gflags definitions and logging through glog
#   paddle_lite_internal      the runtime with its private headers and symbols, for tools and tests

# PackageConfig.cmake.in finds the same ones for the applications of a static library.
set(paddle_lite_dependencies Threads::Threads hwy::hwy ZLIB::ZLIB ${CMAKE_DL_LIBS})
if(PADDLE_LITE_HAS_CUDA)
  list(APPEND paddle_lite_dependencies CUDA::cudart)
endif()

add_library(paddle_lite_objects OBJECT)
target_include_directories(paddle_lite_objects PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(paddle_lite_objects PUBLIC ${paddle_lite_dependencies}
                                          PRIVATE Eigen3::Eigen nlohmann_json::nlohmann_json)
target_include_directories(paddle_lite_objects SYSTEM PRIVATE ${PADDLE_LITE_XXHASH_DIR})
# Every x86 CPU with SSSE3 but without SSE4 is too old to be worth the compile time.
add_compile_definitions(HWY_DISABLED_TARGETS=HWY_SSSE3)
target_compile_options(paddle_lite_objects PRIVATE
  "$<$<COMPILE_LANGUAGE:CXX>:-fno-semantic-interposition;-fno-plt>")
paddle_lite_precompile(paddle_lite_objects)

# Each layer lists its own files with these two.
function(paddle_lite_sources)
  target_sources(paddle_lite_objects PRIVATE ${ARGN})
endfunction()

function(paddle_lite_public_headers)
  foreach(header IN LISTS ARGN)
    file(RELATIVE_PATH path ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR}/${header})
    set_property(GLOBAL APPEND PROPERTY PADDLE_LITE_PUBLIC_HEADERS ${path})
  endforeach()
endfunction()

add_subdirectory(platform)
add_subdirectory(memory)
add_subdirectory(framework)
add_subdirectory(paddle_lite)

add_library(paddle_lite_internal STATIC EXCLUDE_FROM_ALL $<TARGET_OBJECTS:paddle_lite_objects>)
target_include_directories(paddle_lite_internal INTERFACE ${PROJECT_SOURCE_DIR})
target_link_libraries(paddle_lite_internal INTERFACE ${paddle_lite_dependencies})

# Worker threads, thread-exit handlers, gflags' validators and the log callback outlive a dlclose,
# so whatever holds their code stays loaded. As a link item, unlike a link option, this passes
# through an application's static libraries whatever its CMake policies.
set(stay_loaded -Wl,-z,nodelete)

add_library(paddle_lite_core $<TARGET_OBJECTS:paddle_lite_objects>)
add_library(paddle_lite::core ALIAS paddle_lite_core)
target_compile_features(paddle_lite_core PUBLIC cxx_std_20)
set_target_properties(paddle_lite_core PROPERTIES EXPORT_NAME core)
if(BUILD_SHARED_LIBS)
  set(exports ${CMAKE_CURRENT_LIST_DIR}/exports.map)
  target_link_libraries(paddle_lite_core PRIVATE
    "$<BUILD_INTERFACE:${paddle_lite_dependencies}>" ${stay_loaded})
  target_link_options(paddle_lite_core PRIVATE LINKER:--version-script=${exports})
  # Until 1.0, each minor version may change the ABI.
  set_target_properties(paddle_lite_core PROPERTIES
    VERSION ${PROJECT_VERSION}
    SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
    LINK_DEPENDS ${exports})
else()
  target_link_libraries(paddle_lite_core PRIVATE ${paddle_lite_dependencies} ${stay_loaded})
endif()

if(NOT PADDLE_LITE_WITH_GFLAGS)
  return()
endif()

add_library(paddle_lite_gflags_glog OBJECT paddle_lite/gflags_glog.cc)
target_include_directories(paddle_lite_gflags_glog PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(paddle_lite_gflags_glog PUBLIC ${paddle_lite_gflags} glog::glog)

# Applications name no symbol of this part, so the linker would drop it from a plain archive, and
# --as-needed would drop a shared library. It is always an archive, and linked whole.
add_library(paddle_lite_gflags_glog_archive STATIC $<TARGET_OBJECTS:paddle_lite_gflags_glog>)
set_target_properties(paddle_lite_gflags_glog_archive PROPERTIES
  OUTPUT_NAME paddle_lite_gflags_glog
  EXPORT_NAME gflags_glog_archive)
target_link_libraries(paddle_lite_gflags_glog_archive INTERFACE
  paddle_lite_core
  glog::glog
  $<BUILD_INTERFACE:${paddle_lite_gflags}>
  $<INSTALL_INTERFACE:$<IF:$<TARGET_EXISTS:gflags::gflags>,gflags::gflags,gflags>>
  ${stay_loaded})

add_library(paddle_lite INTERFACE)
add_library(paddle_lite::paddle_lite ALIAS paddle_lite)
target_link_libraries(paddle_lite INTERFACE
  $<LINK_LIBRARY:WHOLE_ARCHIVE,$<TARGET_NAME:paddle_lite_gflags_glog_archive>>)
