paddle_lite_add_test(norm_test norm_ranks_test.cc norm_test.cc)
