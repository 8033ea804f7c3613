// Our side of the rows that take one process, through the public headers.
#include <paddle_lite/paddle_lite.h>
#include <zlib.h>

#include "tools/compare/workers/allocating.h"
#include "tools/compare/workers/files.h"

namespace compare {
namespace {

namespace pl = paddle_lite;
using pl::DType;
using pl::Tensor;
constexpr pl::Place kCpu = pl::CPUPlace();

class Block {
 public:
  explicit Block(std::size_t bytes) : allocation_(pl::memory::Alloc(kCpu, bytes)) {}
  unsigned char* data() const { return static_cast<unsigned char*>(allocation_.ptr()); }

 private:
  pl::memory::Allocation allocation_;
};

Tensor Patterned(const pl::Shape& dims, std::int64_t first = 0) {
  Tensor tensor = pl::Empty(dims, DType::kFloat32, kCpu);
  std::generate_n(tensor.data<float>(), tensor.numel(), [&] { return Pattern(first++); });
  return tensor;
}

uLong Crc(const Tensor& tensor, uLong crc = 0) {
  return crc32_z(crc, static_cast<const Bytef*>(tensor.data<const void>()), tensor.nbytes());
}

void Create(const Arguments&) {
  const auto create = [] { return pl::Empty({16, 16}, DType::kFloat32, kCpu); };
  ServeCalls(static_cast<double>(create().nbytes()), [&] { Keep(create().rank()); });
}

void Slice(const Arguments&) {
  const Tensor tensor = Patterned({16, 16});
  const auto slice = [&] { return tensor.Slice(4, 12); };
  ServeCalls(slice().data<const float>()[slice().numel() - 1], [&] { Keep(slice().rank()); });
}

void Load(const std::string& path, bool cold) {
  std::map<std::string, Tensor> tensors;
  const auto load = [&] { tensors = pl::LoadCheckpoint(path, kCpu); };
  const auto reset = [&] {
    tensors.clear();
    pl::memory::Release(kCpu);
    if (cold) Evict(path);
  };
  load();
  uLong crc = 0;
  for (const auto& [name, tensor] : tensors) crc = Crc(tensor, crc);
  ServeAfresh(static_cast<double>(crc), reset, load);
}

void Copy(const Tensor& source, DType dtype) {
  const Tensor target = pl::Empty(source.dims(), dtype, kCpu);
  const auto copy = [&] { target.CopyFrom(source); };
  copy();
  ServeCalls(static_cast<double>(Crc(target)), copy);
}

void Transpose(const Arguments& arguments) {
  Copy(Patterned({std::stoll(arguments.at(0)), std::stoll(arguments.at(1))}).Transpose(0, 1),
       DType::kFloat32);
}

void Cast(const Arguments& arguments) {
  Copy(Patterned({std::stoll(arguments.at(0))}), DType::kBFloat16);
}

void Norm(const std::vector<Tensor>& tensors) {
  const auto norm = [&] { return pl::GlobalNorm(tensors, kCpu).item<float>(); };
  ServeCalls(norm(), norm);
}

// The model's parameters stand in for their gradients. Its attention masks have none.
void ModelNorm(const Arguments& arguments) {
  std::vector<Tensor> tensors;
  const pl::LoadOptions options = {.dtype = pl::ParseDType(arguments.at(1))};
  for (const auto& [name, tensor] : pl::LoadSafetensors(arguments.at(0), kCpu, options)) {
    if (!name.ends_with(".attn.bias")) tensors.push_back(tensor);
  }
  Norm(tensors);
}

void TinyNorm(const Arguments& arguments) {
  const std::int64_t size = std::stoll(arguments.at(1));
  std::vector<Tensor> tensors(std::stoull(arguments.at(0)));
  std::int64_t made = 0;
  for (Tensor& tensor : tensors) tensor = Patterned({size}, size * made++);
  Norm(tensors);
}

}  // namespace
}  // namespace compare

int main(int argc, char** argv) {
  compare::Works works = compare::AllocatorWorks<compare::Block>();
  works.insert({{"create", compare::Create},
                {"slice", compare::Slice},
                {"warm_load", [](const auto& arguments) { compare::Load(arguments.at(0), false); }},
                {"cold_load", [](const auto& arguments) { compare::Load(arguments.at(0), true); }},
                {"transpose", compare::Transpose},
                {"cast", compare::Cast},
                {"model_norm", compare::ModelNorm},
                {"tiny_norm", compare::TinyNorm}});
  return compare::Main(argc, argv, works);
}
