paddle_lite_public_headers(dlpack.h eigen_support.h)
paddle_lite_sources(dlpack.cc eigen_support.cc)
paddle_lite_sources(exchange/dlpack_convert.cc exchange/shared_tensors.cc)
