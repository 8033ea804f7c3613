paddle_lite_public_headers(safetensors.h)
paddle_lite_sources(
  atomic_file.cc checkpoint.cc file.cc file_access.cc file_name.cc folder.cc gather.cc header.cc
  hub_cache.cc json.cc load.cc path_hint.cc quantised.cc read_ranges.cc save.cc shard_index.cc
  sniff.cc)
