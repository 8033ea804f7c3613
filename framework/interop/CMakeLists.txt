paddle_lite_public_headers(dlpack.h eigen_support.h)
paddle_lite_sources(dlpack.cc eigen_support.cc)
paddle_lite_sources(exchange/dlpack_convert.cc)

if(PADDLE_LITE_HAS_CUDA)
  paddle_lite_sources(eigen_device_scope.cc)
else()
  paddle_lite_sources(eigen_no_device_scope.cc)
endif()
