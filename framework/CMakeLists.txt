paddle_lite_public_headers(factories.h scalar.h shape.h tensor.h tensor_list.h)
paddle_lite_sources(
  deleter.cc factories.cc fill.cc in_use.cc layout.cc operand.cc overlap.cc shape.cc storage.cc
  tensor.cc tensor_copy.cc tensor_views.cc transfer.cc use_tracker.cc)

paddle_lite_public_headers(dlpack.h)
paddle_lite_sources(dlpack.cc dlpack_convert.cc)

paddle_lite_public_headers(eigen_support.h matmul.h)
paddle_lite_sources(eigen_support.cc matmul.cc)
if(PADDLE_LITE_HAS_CUDA)
  paddle_lite_sources(eigen_device_scope.cc)
else()
  paddle_lite_sources(eigen_no_device_scope.cc)
endif()
paddle_lite_sources(failure_marks.cc)

add_subdirectory(kernels)
add_subdirectory(io)
add_subdirectory(distributed)
add_subdirectory(training)
