paddle_lite_public_headers(factories.h scalar.h shape.h tensor.h tensor_list.h)
paddle_lite_sources(factories.cc shape.cc tensor.cc tensor_views.cc)
paddle_lite_sources(layout/overlap.cc layout/overlap_search.cc layout/strides.cc)
paddle_lite_sources(storage/deleter.cc storage/storage.cc storage/tensors_in_use.cc)
paddle_lite_sources(
  tracking/captured_tensors.cc tracking/failure_marks.cc tracking/operand.cc tracking/use_tracker.cc)
