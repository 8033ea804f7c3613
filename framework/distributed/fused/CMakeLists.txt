paddle_lite_public_headers(fused_matmul.h)
paddle_lite_sources(
  all_gather_matmul.cc arguments.cc matmul_reduce_scatter.cc product.cc workspace.cc)
