paddle_lite_public_headers(graph.h indexing.h matmul.h)
paddle_lite_sources(copy.cc fill.cc graph.cc indexing.cc matmul.cc print.cc)
paddle_lite_sources(dispatch/copy_routes.cc dispatch/index_checks.cc dispatch/scaled_product.cc)
