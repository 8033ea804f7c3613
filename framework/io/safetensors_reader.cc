#include "framework/io/formats/safetensors/format.h"
#include "framework/io/read/read_tensors.h"
#include "framework/io/safetensors.h"

namespace paddle_lite {

SafetensorsReader::SafetensorsReader(const std::string& path)
    : checkpoint_(
          std::make_shared<const io::Checkpoint>(io::OpenCheckpoint(path, io::kSafetensors))) {}

const std::vector<std::string>& SafetensorsReader::names() const { return checkpoint_->names; }

Shape SafetensorsReader::dims(std::string_view name) const { return checkpoint_->Find(name).dims; }

DType SafetensorsReader::dtype(std::string_view name) const {
  return checkpoint_->Find(name).dtype;
}

const std::map<std::string, std::string>& SafetensorsReader::metadata() const {
  return checkpoint_->metadata;
}

Tensor SafetensorsReader::Read(std::string_view name, Place place,
                               const LoadOptions& options) const {
  return io::ReadTensor(*checkpoint_, name, place, options);
}

Tensor SafetensorsReader::ReadSlice(std::string_view name, const SafetensorsSlice& slice,
                                    Place place, const LoadOptions& options) const {
  return io::ReadSlice(*checkpoint_, name, slice, place, options);
}

std::map<std::string, Tensor> SafetensorsReader::ReadAll(Place place,
                                                         const LoadOptions& options) const {
  return io::ReadAll(*checkpoint_, place, options);
}

std::map<std::string, Tensor> LoadSafetensors(const std::string& path, Place place,
                                              const LoadOptions& options) {
  return SafetensorsReader(path).ReadAll(place, options);
}

}  // namespace paddle_lite
