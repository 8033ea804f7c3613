# Language level, warnings and sanitizers for this project's own targets. Applications inherit none of it.
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)

# Options structs are meant to be initialised in part, and GCC 12 reports overlaps that do not
# exist inside std::string's operator+.
set(paddle_lite_warnings
  "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wpedantic;-Wshadow;-Wno-missing-field-initializers>"
  "$<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-restrict>")
add_compile_options("${paddle_lite_warnings}")

# RUNPATH yields to LD_LIBRARY_PATH, which pl_cuda_sim sets; RPATH would not.
add_link_options(LINKER:--enable-new-dtags)
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)

set(paddle_lite_sanitize_options "")
if(PADDLE_LITE_SANITIZE)
  # One option for each sanitizer, because nvcc splits its host compiler's options at commas.
  string(REPLACE "," ";" sanitizers "${PADDLE_LITE_SANITIZE}")
  list(TRANSFORM sanitizers PREPEND -fsanitize=)
  set(paddle_lite_sanitize_options
    ${sanitizers} -fno-sanitize-recover=all -O1 -g1 -fno-omit-frame-pointer)
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${paddle_lite_sanitize_options}>")
  add_link_options(${sanitizers})
endif()

if(PROJECT_IS_TOP_LEVEL)
  find_program(PADDLE_LITE_CCACHE ccache)
  if(PADDLE_LITE_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
    set(CMAKE_CXX_COMPILER_LAUNCHER ${PADDLE_LITE_CCACHE})
    set(CMAKE_CUDA_COMPILER_LAUNCHER ${PADDLE_LITE_CCACHE})
    if(PADDLE_LITE_SANITIZE)
      list(PREPEND CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_SLOPPINESS=pch_defines,time_macros)
    endif()
  endif()
endif()

# Compiles a test's or a tool's sources as one file, which spares parsing the same headers for each.
# So the names in their anonymous namespaces must differ. 
function(paddle_lite_unity target)
  if(NOT PADDLE_LITE_UNITY_BUILD)
    return()
  endif()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  # GCC takes an included source for a header, whose anonymous types would then be a mistake.
  target_compile_options(${target} PRIVATE "$<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-subobject-linkage>")
  # That file lies in the build folder. With relative paths, the presets still share its object.
  if(CMAKE_CXX_COMPILER_LAUNCHER)
    set_target_properties(${target} PROPERTIES
      CXX_COMPILER_LAUNCHER "env;CCACHE_BASEDIR=${PROJECT_SOURCE_DIR};${CMAKE_CXX_COMPILER_LAUNCHER}")
  endif()
endfunction()

# Precompiles the usual standard headers and ARGN for a target of a sanitized build. The other
# presets gain more from sharing objects through ccache, which precompiled headers would prevent.
function(paddle_lite_precompile target)
  if(NOT PADDLE_LITE_SANITIZE)
    return()
  endif()
  foreach(header algorithm atomic chrono deque filesystem functional map memory mutex optional
                 random span string thread unordered_map vector ${ARGN})
    target_precompile_headers(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:<${header}$<ANGLE-R>>")
  endforeach()
  target_compile_options(${target} PRIVATE "$<$<COMPILE_LANG_AND_ID:CXX,GNU>:-fpch-preprocess>")
endfunction()
