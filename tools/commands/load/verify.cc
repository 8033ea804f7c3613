#include "tools/commands/load/verify.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <fstream>
#include <nlohmann/json.hpp>
#include <vector>

#include "framework/io/internal.h"
#include "framework/kernels/internal.h"
#include "memory/copy.h"
#include "platform/internal.h"

namespace paddle_lite::tools {
namespace {

template <typename... Parts>
[[noreturn]] void Differ(const Parts&... parts) {
  Fail(ErrorCode::kPreconditionNotMet, "Verification failed: ", parts...);
}

// A safetensors file that the library has validated, read in the plainest way.
class PlainFile {
 public:
  explicit PlainFile(const std::string& path) : path_(path), in_(path, std::ios::binary) {
    std::uint64_t length = 0;
    Read(reinterpret_cast<char*>(&length), sizeof(length));
    std::string json(std::min(length, io::kMaxHeaderBytes), ' ');
    Read(json.data(), json.size());
    header_ = nlohmann::json::parse(json);
    data_start_ = sizeof(length) + length;
  }

  const std::string& path() const { return path_; }

  std::vector<std::string> Names() const {
    std::vector<std::string> names;
    for (const auto& entry : header_.items()) {
      if (entry.key() != "__metadata__") names.push_back(entry.key());
    }
    return names;
  }

  // Moves to the tensor's bytes, and says whether it has these dims and this many of them.
  bool Seek(const std::string& name, const Shape& dims, std::size_t bytes) {
    const nlohmann::json& entry = header_.at(name);
    const std::size_t begin = entry.at("data_offsets").at(0);
    const std::size_t end = entry.at("data_offsets").at(1);
    in_.seekg(static_cast<std::streamoff>(data_start_ + begin));
    const nlohmann::json& shape = entry.at("shape");
    return end - begin == bytes && std::equal(dims.begin(), dims.end(), shape.begin(), shape.end());
  }

  void Read(char* buffer, std::size_t bytes) {
    if (!in_.read(buffer, static_cast<std::streamsize>(bytes))) {
      Differ(Quote(path_), " can no longer be read.");
    }
  }

 private:
  std::string path_;
  std::ifstream in_;
  nlohmann::json header_;
  std::size_t data_start_ = 0;
};

// Casts `count` values with the scalar types' own conversions, and none of the loader's kernels.
// Where both `actual` and the cast are NaN, it takes the former's bits.
void CastEach(const char* stored, DType from, const char* actual, DType to, std::size_t count,
              char* expected) {
  kernels::VisitFloating(from, [&](auto source) {
    kernels::VisitFloating(to, [&](auto loaded) {
      for (std::size_t i = 0; i < count; ++i) {
        std::memcpy(&source, stored + i * sizeof(source), sizeof(source));
        std::memcpy(&loaded, actual + i * sizeof(loaded), sizeof(loaded));
        const auto value = static_cast<double>(source);
        if (!std::isnan(value) || !std::isnan(static_cast<double>(loaded))) {
          loaded = static_cast<decltype(loaded)>(value);
        }
        std::memcpy(expected + i * sizeof(loaded), &loaded, sizeof(loaded));
      }
    });
  });
}

}  // namespace

void Verify(const std::string& path, const std::map<std::string, Tensor>& tensors,
            FunctionRef<void(std::size_t)> progress, std::optional<DType> dtype) {
  const io::Checkpoint checkpoint = io::OpenCheckpoint(path, io::kSafetensors);
  if (tensors.size() != checkpoint.names.size()) {
    Differ(tensors.size(), " tensors are loaded, and the checkpoint has ", checkpoint.names.size(),
           ".");
  }
  std::vector<std::vector<std::size_t>> tensors_of_file(checkpoint.files.size());
  for (std::size_t i = 0; i < checkpoint.tensors.size(); ++i) {
    tensors_of_file[checkpoint.tensors[i].file].push_back(i);
  }

  std::vector<char> expected(kMiB);
  std::vector<char> actual(kMiB);
  std::vector<char> uncast;
  std::size_t compared = 0;
  const auto compare = [&](PlainFile& file, const std::string& name, DType stored,
                           const Tensor& tensor) {
    const auto* data = static_cast<const char*>(tensor.data<const void>());
    for (std::size_t at = 0; at < tensor.nbytes(); at += kMiB) {
      const std::size_t bytes = std::min(kMiB, tensor.nbytes() - at);
      memory::Copy(CPUPlace(), actual.data(), tensor.place(), data + at, bytes);
      if (stored == tensor.dtype()) {
        file.Read(expected.data(), bytes);
      } else {
        const std::size_t count = bytes / SizeOf(tensor.dtype());
        uncast.resize(count * SizeOf(stored));
        file.Read(uncast.data(), uncast.size());
        CastEach(uncast.data(), stored, actual.data(), tensor.dtype(), count, expected.data());
      }
      if (std::memcmp(expected.data(), actual.data(), bytes) != 0) {
        const auto wrong = std::mismatch(actual.begin(), actual.end(), expected.begin()).first;
        Differ("tensor ", Quote(name), " on ", tensor.place(), " differs from ", Quote(file.path()),
               " at its byte ", at + (wrong - actual.begin()), ".");
      }
      progress(compared += bytes);
    }
  };
  for (std::size_t f = 0; f < checkpoint.files.size(); ++f) {
    PlainFile file(checkpoint.files[f].path);
    for (const std::string& name : file.Names()) {
      if (!tensors.contains(name)) Differ("tensor ", Quote(name), " is not loaded.");
    }
    for (const std::size_t i : tensors_of_file[f]) {
      const std::string& name = checkpoint.names[i];
      const Tensor& tensor = tensors.at(name);
      const DType stored = checkpoint.tensors[i].dtype;
      const bool is_cast = IsFloating(stored) && !checkpoint.tensors[i].quantised;
      if (tensor.dtype() != (is_cast ? dtype.value_or(stored) : stored) ||
          !file.Seek(name, tensor.dims(), tensor.numel() * SizeOf(stored))) {
        Differ("tensor ", Quote(name), " is ", tensor.dtype(), " ", tensor.dims(), ", but not in ",
               Quote(file.path()), ".");
      }
      compare(file, name, stored, tensor);
    }
  }
}

}  // namespace paddle_lite::tools
