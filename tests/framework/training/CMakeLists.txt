paddle_lite_add_test(norm_test complex_norm_test.cc norm_ranks_test.cc norm_test.cc)
