paddle_lite_public_headers(matmul.h)
paddle_lite_sources(copy.cc fill.cc matmul.cc)
paddle_lite_sources(dispatch/copy_routes.cc)
