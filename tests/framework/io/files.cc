#include "tests/framework/io/files.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <iomanip>
#include <sstream>

namespace paddle_lite::test {
namespace {

struct Type {
  DType dtype;
  std::size_t width;
};
const std::map<std::string, Type> kTypes = {{"BOOL", {DType::kBool, 1}},
                                            {"U8", {DType::kUInt8, 1}},
                                            {"I8", {DType::kInt8, 1}},
                                            {"F8_E4M3", {DType::kFloat8E4M3, 1}},
                                            {"F8_E5M2", {DType::kFloat8E5M2, 1}},
                                            {"F8_E8M0", {DType::kFloat8E8M0, 1}},
                                            {"F8_E4M3FNUZ", {DType::kFloat8E4M3FNUZ, 1}},
                                            {"F8_E5M2FNUZ", {DType::kFloat8E5M2FNUZ, 1}},
                                            {"C64", {DType::kComplex64, 8}},
                                            {"U16", {DType::kUInt16, 2}},
                                            {"I16", {DType::kInt16, 2}},
                                            {"F16", {DType::kFloat16, 2}},
                                            {"BF16", {DType::kBFloat16, 2}},
                                            {"U32", {DType::kUInt32, 4}},
                                            {"I32", {DType::kInt32, 4}},
                                            {"F32", {DType::kFloat32, 4}},
                                            {"U64", {DType::kUInt64, 8}},
                                            {"I64", {DType::kInt64, 8}},
                                            {"F64", {DType::kFloat64, 8}}};

}  // namespace

Stored Random(const std::string& name, const std::string& dtype,
              const std::vector<std::int64_t>& dims) {
  static std::uint64_t seed = 0;
  std::size_t size = kTypes.at(dtype).width;
  for (const std::int64_t dim : dims) size *= dim;
  const std::vector<std::uint8_t> random = RandomBytes(size, ++seed);
  std::string bytes(std::string_view(reinterpret_cast<const char*>(random.data()), size));
  if (dtype == "BOOL") std::for_each(bytes.begin(), bytes.end(), [](char& byte) { byte &= 1; });
  return {name, dtype, dims, bytes};
}

Model EveryDType() {
  Model model;
  for (const auto& [dtype, type] : kTypes) model.push_back(Random(dtype, dtype, {7, 3}));
  return model;
}

std::string Frame(std::string_view json, std::string_view data) {
  std::string file;
  for (int shift = 0; shift < 64; shift += 8) file += static_cast<char>(json.size() >> shift);
  return file.append(json).append(data);
}

std::string Encode(const Model& model, std::string_view metadata, std::size_t padding) {
  std::ostringstream out;
  std::string data;
  if (!metadata.empty()) out << R"(,"__metadata__":)" << metadata;
  for (const Stored& stored : model) {
    out << ',' << std::quoted(stored.name) << R"(:{"dtype":")" << stored.dtype << R"(","shape":[)";
    for (std::size_t i = 0; i < stored.dims.size(); ++i)
      out << (i > 0 ? "," : "") << stored.dims[i];
    out << R"(],"data_offsets":[)" << data.size() << ',';
    data += stored.bytes;
    out << data.size() << "]}";
  }
  std::string json = "{" + out.str().erase(0, 1) + "}";
  while (json.size() % padding != 0) json += ' ';
  return Frame(json, data);
}

std::string WriteShards(const TempFolder& folder, const Model& model, std::size_t count) {
  const auto file = [](std::size_t i) { return "part-" + std::to_string(i) + ".safetensors"; };
  std::vector<Model> shards(count);
  std::ostringstream index;
  index << "{\n  \"metadata\": {\"total_size\": -3.5},\n  \"weight_map\": {";
  for (std::size_t i = 0; i < model.size(); ++i) {
    shards[i % count].push_back(model[i]);
    index << (i > 0 ? ",\n" : "\n") << std::quoted(model[i].name) << ": "
          << std::quoted(file(i % count));
  }
  for (std::size_t i = 0; i < count; ++i) folder.Write(file(i), Encode(shards[i]));
  return folder.Write("model.safetensors.index.json", index.str() + "\n  }\n}\n");
}

Tensors Upload(const Model& model, Place place) {
  Tensors tensors;
  for (const Stored& stored : model) {
    const Tensor tensor = Empty(stored.dims, kTypes.at(stored.dtype).dtype, place);
    memory::Copy(place, tensor.data<void>(), kCpu, stored.bytes.data(), stored.bytes.size());
    tensors[stored.name] = tensor;
  }
  return tensors;
}

testing::AssertionResult Holds(const Tensors& tensors, const Model& model, Place place) {
  if (tensors.size() != model.size()) {
    return testing::AssertionFailure() << tensors.size() << " tensors for " << model.size();
  }
  for (const Stored& stored : model) {
    const Tensor& tensor = tensors.at(stored.name);
    if (tensor.place() != place || tensor.dtype() != kTypes.at(stored.dtype).dtype ||
        tensor.dims() != Shape(stored.dims)) {
      return testing::AssertionFailure() << stored.name << " is " << tensor.dtype() << tensor.dims()
                                         << " on " << tensor.place();
    }
    std::string bytes(tensor.nbytes(), '\0');
    memory::Copy(kCpu, bytes.data(), place, tensor.data<const void>(), bytes.size());
    if (bytes != stored.bytes) return testing::AssertionFailure() << stored.name << " differs";
  }
  return testing::AssertionSuccess();
}

std::vector<std::string> Listing(const TempFolder& folder) {
  std::vector<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(folder.path())) {
    names.push_back(entry.path().filename());
  }
  std::sort(names.begin(), names.end());
  return names;
}

}  // namespace paddle_lite::test
