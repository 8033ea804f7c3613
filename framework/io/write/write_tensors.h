// The one engine that writes tensors, as a safetensors file.
#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "framework/io/file/checksum.h"
#include "framework/io/file/output_file.h"
#include "framework/io/formats/format.h"
#include "framework/tensor/tensor.h"

namespace paddle_lite::io {

// What will be written, known to be writable.
struct FileContent {
  // Throws a clause, to follow "Cannot save FILE: ".
  FileContent(const std::map<std::string, Tensor>& named, const Metadata& metadata);

  std::size_t bytes() const { return starts.back(); }

  std::string header;
  std::vector<Tensor> tensors;      // In the file's order.
  std::vector<std::size_t> starts;  // Each one's offset, and then the file's size.
};

struct WriteOptions {
  // As SaveOptions has it.
  std::function<void(std::size_t done, std::size_t total)> progress = {};
  // If not null, it gets the values for its `block_bytes`, which is at most kGatherBytes.
  BlockChecksums* checksums = nullptr;
};

// Writes all of the file, after the work pending on the tensors. The caller syncs it.
void WriteTensors(const FileContent& content, OutputFile& file, const WriteOptions& options);

}  // namespace paddle_lite::io
