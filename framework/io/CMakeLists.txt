paddle_lite_public_headers(reader.h safetensors.h)
paddle_lite_sources(reader.cc safetensors_reader.cc save.cc)
paddle_lite_sources(
  checkpoint/checkpoint.cc checkpoint/checkpoint_file.cc checkpoint/file_name.cc
  checkpoint/folder.cc checkpoint/hub_cache.cc checkpoint/list_file.cc checkpoint/open.cc
  checkpoint/quantised.cc checkpoint/shard_index.cc)
paddle_lite_sources(
  file/atomic_file.cc file/checksum.cc file/direct_file.cc file/file_access.cc
  file/folder_listing.cc file/input_file.cc file/mapping.cc file/output_file.cc file/path_hint.cc)
paddle_lite_sources(
  formats/any_format.cc formats/cursor.cc formats/encoded_bytes.cc formats/format.cc
  formats/json.cc formats/listing_builder.cc formats/other_formats.cc formats/paddle.cc)
paddle_lite_sources(formats/gguf/format.cc)
paddle_lite_sources(
  formats/numpy/element_type.cc formats/numpy/format.cc formats/numpy/npy_header.cc)
paddle_lite_sources(
  formats/pickle/numpy_objects.cc formats/pickle/pickle.cc formats/pickle/torch_tensor.cc
  formats/pickle/walk.cc)
paddle_lite_sources(formats/pytorch/format.cc)
paddle_lite_sources(formats/safetensors/format.cc formats/safetensors/header.cc)
paddle_lite_sources(formats/zip/archive.cc formats/zip/directory.cc)
paddle_lite_sources(
  read/box.cc read/byte_source.cc read/destination.cc read/file_range.cc read/map.cc
  read/piece_reader.cc read/read_into.cc read/read_ranges.cc read/read_tensors.cc read/uploader.cc)
paddle_lite_sources(
  state/coverage.cc state/leftovers.cc state/manifest.cc state/names.cc state/open_state.cc
  state/rank_shard.cc state/sharding_info.cc state/staging_folder.cc)
paddle_lite_sources(write/gather_buffer.cc write/write_tensors.cc)
