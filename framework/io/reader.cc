#include "framework/io/reader.h"

#include <algorithm>

#include "framework/io/formats/any_format.h"
#include "framework/io/read/read_tensors.h"

namespace paddle_lite {

CheckpointReader::CheckpointReader(const std::string& path, const CheckpointOptions& options)
    : checkpoint_(std::make_shared<const io::Checkpoint>(
          io::OpenCheckpoint(path, io::kAnyFormat, {options, /*hold_files=*/true}))) {}

const std::vector<std::string>& CheckpointReader::names() const { return checkpoint_->names; }

bool CheckpointReader::contains(std::string_view name) const {
  return std::binary_search(names().begin(), names().end(), name);
}

const std::map<std::string, std::string>& CheckpointReader::metadata() const {
  return checkpoint_->metadata;
}

Shape CheckpointReader::dims(std::string_view name) const { return checkpoint_->Find(name).dims; }

DType CheckpointReader::dtype(std::string_view name) const { return checkpoint_->Find(name).dtype; }

std::optional<Blocks> CheckpointReader::blocks(std::string_view name) const {
  const io::StoredTensor& stored = checkpoint_->Find(name);
  return stored.blocks ? std::optional(*stored.blocks) : std::nullopt;
}

Tensor CheckpointReader::Read(std::string_view name, Place place,
                              const LoadOptions& options) const {
  return io::ReadTensor(*checkpoint_, name, place, options);
}

Tensor CheckpointReader::ReadSlice(std::string_view name, const SafetensorsSlice& slice,
                                   Place place, const LoadOptions& options) const {
  return io::ReadSlice(*checkpoint_, name, slice, place, options);
}

std::map<std::string, Tensor> CheckpointReader::ReadAll(Place place,
                                                        const LoadOptions& options) const {
  return io::ReadAll(*checkpoint_, place, options);
}

void CheckpointReader::ReadInto(const std::vector<ReadRequest>& requests,
                                const LoadOptions& options) const {
  io::ReadInto(*checkpoint_, requests, options);
}

Tensor CheckpointReader::Map(std::string_view name) const { return io::Map(*checkpoint_, name); }

std::map<std::string, Tensor> LoadCheckpoint(const std::string& path, Place place,
                                             const LoadOptions& options,
                                             const CheckpointOptions& which) {
  return CheckpointReader(path, which).ReadAll(place, options);
}

}  // namespace paddle_lite
