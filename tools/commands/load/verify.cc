#include "tools/commands/load/verify.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <fstream>
#include <nlohmann/json.hpp>
#include <utility>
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

// A file that the library has validated, read in the plainest way.
class PlainFile {
 public:
  explicit PlainFile(const std::string& path) : path_(path), in_(path, std::ios::binary) {
    if (!io::StartsAsSafetensors(io::InputFile(path).ReadText(0, io::kLengthBytes + 1))) return;
    std::uint64_t length = 0;
    Read(reinterpret_cast<char*>(&length), sizeof(length));
    std::string json(std::min(length, io::kMaxHeaderBytes), ' ');
    Read(json.data(), json.size());
    header_ = nlohmann::json::parse(json);
    data_start_ = sizeof(length) + length;
  }

  const std::string& path() const { return path_; }

  // Those of a safetensors header.
  std::vector<std::string> Names() const {
    std::vector<std::string> names;
    for (const auto& entry : header_.items()) {
      if (entry.key() != "__metadata__") names.push_back(entry.key());
    }
    return names;
  }

  // Moves to the tensor's bytes, and says whether the header agrees with the library on them.
  bool Seek(const io::StoredTensor& stored) {
    if (header_.is_null()) return in_.seekg(static_cast<std::streamoff>(stored.offset)).good();
    const nlohmann::json& entry = header_.at(stored.name);
    const std::size_t begin = entry.at("data_offsets").at(0);
    const std::size_t end = entry.at("data_offsets").at(1);
    in_.seekg(static_cast<std::streamoff>(data_start_ + begin));
    Shape dims = stored.blocks ? stored.blocks->dims : stored.dims;
    if (stored.dtype == DType::kFloat4E2M1x2) dims[-1] *= 2;
    const nlohmann::json& shape = entry.at("shape");
    return end - begin == stored.bytes &&
           std::equal(dims.begin(), dims.end(), shape.begin(), shape.end());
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

template <typename Visit>
void VisitRealFloat(DType dtype, Visit visit) {
  if (IsStorageOnly(dtype)) return kernels::VisitStorageFloat8(dtype, visit);
  kernels::VisitFloating(dtype, visit);
}

// Casts `count` values with the scalar types' own conversions, and none of the loader's kernels.
// Where both `actual` and the cast are NaN, it takes the former's bits.
void CastEach(const char* stored, DType from, const char* actual, DType to, std::size_t count,
              char* expected) {
  VisitRealFloat(from, [&](auto source) {
    VisitRealFloat(to, [&](auto loaded) {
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

// Gives a stored tensor's bytes in order.
using ReadBytes = FunctionRef<void(char* buffer, std::size_t bytes)>;

class Comparer {
 public:
  explicit Comparer(FunctionRef<void(std::size_t)> progress) : progress_(progress) {}

  void Compare(const Tensor& tensor, const io::StoredTensor& stored, const std::string& path,
               ReadBytes read) {
    const auto* data = static_cast<const char*>(tensor.data<const void>());
    for (std::size_t at = 0; at < tensor.nbytes(); at += kMiB) {
      const std::size_t bytes = std::min(kMiB, tensor.nbytes() - at);
      memory::Copy(CPUPlace(), actual_.data(), tensor.place(), data + at, bytes);
      if (stored.dtype == tensor.dtype()) {
        read(expected_.data(), bytes);
      } else {
        const std::size_t count = bytes / SizeOf(tensor.dtype());
        uncast_.resize(count * SizeOf(stored.dtype));
        read(uncast_.data(), uncast_.size());
        CastEach(uncast_.data(), stored.dtype, actual_.data(), tensor.dtype(), count,
                 expected_.data());
      }
      if (std::memcmp(expected_.data(), actual_.data(), bytes) != 0) {
        const auto wrong = std::mismatch(actual_.begin(), actual_.end(), expected_.begin()).first;
        Differ("tensor ", Quote(stored.name), " on ", tensor.place(), " differs from ", Quote(path),
               " at its byte ", at + (wrong - actual_.begin()), ".");
      }
      progress_(compared_ += bytes);
    }
  }

 private:
  FunctionRef<void(std::size_t)> progress_;
  std::vector<char> expected_ = std::vector<char>(kMiB);
  std::vector<char> actual_ = std::vector<char>(kMiB);
  std::vector<char> uncast_;
  std::size_t compared_ = 0;
};

}  // namespace

void Verify(const std::string& path, const std::map<std::string, Tensor>& tensors,
            FunctionRef<void(std::size_t)> progress, std::optional<DType> dtype,
            const CheckpointOptions& which) {
  const io::Checkpoint checkpoint = io::OpenCheckpoint(path, io::kAnyFormat, {which});
  if (tensors.size() != checkpoint.names.size()) {
    Differ(tensors.size(), " tensors are loaded, and the checkpoint has ", checkpoint.names.size(),
           ".");
  }
  std::vector<std::vector<const io::StoredTensor*>> tensors_of_file(checkpoint.files.size());
  for (const io::StoredTensor& stored : checkpoint.tensors) {
    tensors_of_file[stored.file].push_back(&stored);
  }
  const auto check_loaded = [&](const std::string& name) {
    if (!tensors.contains(name)) Differ("tensor ", Quote(name), " is not loaded.");
  };
  Comparer comparer(progress);
  for (std::size_t f = 0; f < checkpoint.files.size(); ++f) {
    PlainFile file(checkpoint.files[f].path());
    for (const std::string& name : file.Names()) check_loaded(name);
    for (const io::StoredTensor* stored : tensors_of_file[f]) {
      check_loaded(stored->name);
      const Tensor& tensor = tensors.at(stored->name);
      const bool is_cast = IsFloating(stored->dtype) && !stored->quantised;
      const bool is_plain = stored->strides.empty() && stored->pieces.empty() && !stored->encoded &&
                            !stored->fix.any();
      if (tensor.dtype() != (is_cast ? dtype.value_or(stored->dtype) : stored->dtype) ||
          tensor.dims() != stored->dims || (is_plain && !file.Seek(*stored))) {
        Differ("tensor ", Quote(stored->name), " is ", tensor.dtype(), " ", tensor.dims(),
               ", but not in ", Quote(file.path()), ".");
      }
      if (is_plain) {
        comparer.Compare(tensor, *stored, file.path(),
                         [&](char* buffer, std::size_t bytes) { file.Read(buffer, bytes); });
        continue;
      }
      const Tensor again = io::ReadTensor(checkpoint, stored->name, CPUPlace(), {});
      const auto* next = static_cast<const char*>(again.data<const void>());
      comparer.Compare(tensor, *stored, file.path(), [&](char* buffer, std::size_t bytes) {
        std::memcpy(buffer, std::exchange(next, next + bytes), bytes);
      });
    }
  }
}

}  // namespace paddle_lite::tools
