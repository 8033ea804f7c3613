// A little safetensors writer that shares no code with the library's.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "tests/support/support.h"

namespace paddle_lite::test {

struct Stored {
  std::string name;
  std::string dtype;  // As the format spells it.
  std::vector<std::int64_t> dims;
  std::string bytes;
};
using Model = std::vector<Stored>;
using Tensors = std::map<std::string, Tensor>;

// With random content, different at each call.
Stored Random(const std::string& name, const std::string& dtype,
              const std::vector<std::int64_t>& dims);
Model EveryDType();

// A header's length, the header and the data.
std::string Frame(std::string_view json, std::string_view data = "");
// The tensors in their order, under a compact header that is padded to a multiple of `padding`.
// `metadata` is JSON.
std::string Encode(const Model& model, std::string_view metadata = "", std::size_t padding = 1);
// Deals the tensors out to files named part-0.safetensors and so on. Returns their index.
std::string WriteShards(const TempFolder& folder, const Model& model, std::size_t count);

Tensors Upload(const Model& model, Place place);
testing::AssertionResult Holds(const Tensors& tensors, const Model& model, Place place = kCpu);

std::vector<std::string> Listing(const TempFolder& folder);

}  // namespace paddle_lite::test
