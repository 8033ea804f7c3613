// What the tests of saved states share.
#pragma once

#include <cstdint>
#include <filesystem>
#include <numeric>
#include <set>
#include <string>
#include <vector>

#include "tests/support/ranks.h"

namespace paddle_lite::test {

using Ints = std::vector<std::int32_t>;
using EntryNames = std::set<std::string>;

inline constexpr const char* kManifest = "paddle_lite_state.json";
inline constexpr const char* kFirstShard = "shard-00001-model-00001-of-00001.safetensors";
inline constexpr const char* kSecondShard = "shard-00002-model-00001-of-00001.safetensors";

// Each element is `first` plus its row-major index.
inline Tensor Counting(const Shape& dims, std::int32_t first = 0, Place place = kCpu) {
  Ints values(std::accumulate(dims.begin(), dims.end(), std::size_t{1}, std::multiplies<>()));
  std::iota(values.begin(), values.end(), first);
  return FromVector(values, place).Reshape(dims);
}

inline Ints IntsOf(const Tensor& tensor) { return ToVector<std::int32_t>(tensor); }

inline Ints Stored(const std::string& path, const std::string& name) {
  return IntsOf(CheckpointReader(path).Read(name, kCpu));
}

// With the hidden ones.
inline EntryNames EntriesOf(const std::string& folder) {
  EntryNames names;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    names.insert(entry.path().filename());
  }
  return names;
}

// The first rank's TempFolder, which lasts until all have left the scope.
class SharedFolder {
 public:
  explicit SharedFolder(const ProcessGroup& group) : group_(group), path_(own_.path()) {
    path_.resize(4096);
    group.Broadcast(Wrap(path_.data(), {4096}, DType::kUInt8, kCpu), 0);
    path_.resize(path_.find('\0'));
  }
  ~SharedFolder() {
    try {
      group_.Barrier();
    } catch (const Error&) {
      // The test has ended a rank.
    }
  }

  const std::string& path() const { return path_; }
  std::string state() const { return path_ + "/state"; }

 private:
  const ProcessGroup group_;
  const TempFolder own_;
  std::string path_;
};

}  // namespace paddle_lite::test
