# The Python package's extension module, which has the whole runtime linked in. The install
# component "python" is the wheel's contents beside paddle_lite/python/paddle_lite/.
# From Python 3.12, scikit-build-core asks for the stable ABI.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

set(sources arenas.cc arguments.cc autograd.cc call_operands.cc capsules.cc checkpoints.cc
  collectives.cc current_stream.cc errors.cc factories.cc file_calls.cc fused.cc gil.cc groups.cc
  indexing.cc lasting_views.cc memory.cc module.cc operations.cc pytorch.cc readers.cc spellings.cc
  state.cc streams.cc symmetric.cc tensor.cc torch_allocator.cc torch_consumers.cc
  torch_threads.cc training.cc views.cc weights.cc)
set(folder ${PROJECT_SOURCE_DIR}/paddle_lite/python)
list(TRANSFORM sources PREPEND ${folder}/)
nanobind_add_module(_core STABLE_ABI NB_DOMAIN paddle_lite NB_SUPPRESS_WARNINGS ${sources})
target_link_libraries(_core PRIVATE paddle_lite_internal)
target_link_options(_core PRIVATE LINKER:--version-script=${folder}/exports.map LINKER:-z,nodelete)
set_target_properties(_core PROPERTIES INSTALL_RPATH $ORIGIN/lib INSTALL_RPATH_USE_LINK_PATH OFF)
# These are on the path of every allocation, and the rest are optimised for size.
set_source_files_properties(${folder}/arguments.cc ${folder}/factories.cc
  PROPERTIES COMPILE_OPTIONS -O2)
get_target_property(runtime _core LINK_LIBRARIES)
list(FILTER runtime INCLUDE REGEX "^nanobind")
target_compile_options(${runtime} PRIVATE -w)

# The stub generator imports paddle_lite.typing, which the signatures name. It must not find an
# installed paddle_lite, whose extension would clash with this one.
set(stub_path ${PROJECT_BINARY_DIR}/stub_path)
configure_file(${folder}/paddle_lite/typing.py ${stub_path}/paddle_lite/typing.py COPYONLY)
file(TOUCH ${stub_path}/paddle_lite/__init__.py)
nanobind_add_stub(_core_stub MODULE _core OUTPUT _core.pyi INCLUDE_PRIVATE
  PYTHON_PATH $<TARGET_FILE_DIR:_core> ${stub_path} DEPENDS _core)

install(TARGETS _core DESTINATION paddle_lite COMPONENT python EXCLUDE_FROM_ALL)
install(FILES ${PROJECT_BINARY_DIR}/_core.pyi
  DESTINATION paddle_lite COMPONENT python EXCLUDE_FROM_ALL)

# Puts a shared library in the wheel under its soname. A wheel cannot hold links.
function(paddle_lite_bundle target soname)
  get_target_property(location ${target} LOCATION)
  file(REAL_PATH ${location} library)
  if(NOT library MATCHES "\\.a$")
    install(FILES ${library} RENAME ${soname}
      DESTINATION paddle_lite/lib COMPONENT python EXCLUDE_FROM_ALL)
  endif()
endfunction()

string(REGEX MATCH "^[0-9]+" hwy_major ${hwy_VERSION})
paddle_lite_bundle(hwy::hwy libhwy.so.${hwy_major})
if(PADDLE_LITE_HAS_CUDA)
  paddle_lite_bundle(CUDA::cudart libcudart.so.${CUDAToolkit_VERSION_MAJOR})
endif()
