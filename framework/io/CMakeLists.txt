paddle_lite_public_headers(safetensors.h)
paddle_lite_sources(load.cc save.cc)
paddle_lite_sources(
  checkpoint/checkpoint.cc checkpoint/file_name.cc checkpoint/folder.cc checkpoint/hub_cache.cc
  checkpoint/quantised.cc checkpoint/shard_index.cc)
paddle_lite_sources(file/atomic_file.cc file/file_access.cc file/input_file.cc file/path_hint.cc)
paddle_lite_sources(formats/json.cc formats/other_formats.cc)
paddle_lite_sources(formats/safetensors/format.cc formats/safetensors/header.cc)
paddle_lite_sources(read/read_ranges.cc read/read_tensors.cc read/strided_read.cc)
