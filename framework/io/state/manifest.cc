#include "framework/io/state/manifest.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstdint>
#include <utility>

#include "framework/io/formats/json.h"
#include "framework/io/formats/listing_builder.h"
#include "framework/io/formats/safetensors/header.h"
#include "framework/io/state/names.h"
#include "platform/internal.h"

namespace paddle_lite::io {
namespace {

using enum ErrorCode;
using enum JsonValue::Kind;

constexpr std::size_t kLeastBlockBytes = 256 * kKiB;
constexpr std::size_t kMostBlockBytes = 4 * kMiB;
constexpr std::size_t kUsualMostBlocks = 4096;
constexpr std::size_t kHexDigits = 16;

std::string ToHex(std::uint64_t value) {
  std::string digits(kHexDigits, '0');
  const char* end = std::to_chars(digits.data(), digits.data() + kHexDigits, value, 16).ptr;
  std::rotate(digits.begin(), digits.begin() + (end - digits.data()), digits.end());
  return digits;
}

// What follows `body`, the manifest up to the end of its last other member.
std::string EndingOf(std::string_view body) {
  return StrCat(R"(,"checksum":")", ToHex(Checksum(body.data(), body.size())), R"("})");
}

// A JSON object of what `render` makes of each value.
template <typename Map, typename Render>
std::string RenderObject(const Map& members, const Render& render) {
  std::string json = "{";
  for (const auto& [key, value] : members) {
    json += StrCat(json.size() == 1 ? "" : ",", ToJsonString(key), ":", render(value));
  }
  return json + "}";
}

std::string RenderTensor(const ManifestTensor& tensor) {
  const std::string tie =
      tensor.tied_to.empty() ? "" : StrCat(R"(,"tied_to":)", ToJsonString(tensor.tied_to));
  return StrCat(R"({"dtype":")", tensor.dtype, R"(","shape":)", tensor.dims, tie, "}");
}

std::string RenderFile(const ManifestFile& file) {
  std::string checksums;
  for (const std::uint64_t value : file.checksums.values) checksums += ToHex(value);
  return StrCat(R"({"bytes":)", file.bytes, R"(,"header_bytes":)", file.header_bytes,
                R"(,"block_bytes":)", file.checksums.block_bytes, R"(,"checksums":")", checksums,
                R"("})");
}

std::string Where(JsonPath path) {
  std::string where;
  for (const std::string& key : path) where += StrCat(where.empty() ? "" : "/", key);
  return Quote(where);
}

void Expect(JsonPath path, const JsonValue& value, JsonValue::Kind kind) {
  if (value.kind != kind) Fail(kInvalidArgument, "it has the wrong type at ", Where(path), ".");
}

// The new member that `path` ends in.
template <typename Map>
auto& AddMember(Map& members, JsonPath path, std::size_t most) {
  if (members.size() == most) Fail(kOutOfRange, "it has more than ", most, " of ", path[0], ".");
  const auto [member, is_new] = members.try_emplace(path[1]);
  if (!is_new) Fail(kInvalidArgument, "it has ", Where(path), " twice.");
  return member->second;
}

// Members that it does not know are skipped.
class ManifestParser {
 public:
  Manifest Parse(std::string_view json) && {
    WalkJson(json, "the manifest", [this](JsonPath path, const JsonValue& value) {
      if (path.empty()) return Expect(path, value, kObject);
      if (!has_version_) return OnVersion(path, value);
      if (path[0] != "metadata" && path[0] != "tensors" && path[0] != "files") return;
      if (path.size() == 1) return Expect(path, value, kObject);
      if (path[0] == "tensors") return OnTensor(path, value);
      if (path[0] == "files") return OnFile(path, value);
      Expect(path, value, kString);
      AddMember(manifest_.metadata, path, kMaxTensors) = value.text;
    });
    if (!has_version_) Fail(kInvalidArgument, "it has no version.");
    if (tensor_fields_ != kBothFields) Fail(kInvalidArgument, kLacksField);
    return std::move(manifest_);
  }

 private:
  static constexpr unsigned kDTypeField = 1;
  static constexpr unsigned kShapeField = 2;
  static constexpr unsigned kBothFields = kDTypeField | kShapeField;
  static constexpr const char* kLacksField = "a tensor in it lacks its dtype or its shape.";

  void OnVersion(JsonPath path, const JsonValue& value) {
    if (path[0] != "version" || value.kind != kCount || value.count == 0) {
      Fail(kInvalidArgument, "it does not start with its version.");
    }
    if (value.count > kManifestVersion) {
      Fail(kUnimplemented, "it has version ", value.count, ", and this release reads up to ",
           kManifestVersion, ". Load it with the release that saved it, or a later one.");
    }
    has_version_ = true;
  }

  void OnTensor(JsonPath path, const JsonValue& value) {
    if (path.size() == 2) {
      Expect(path, value, kObject);
      if (std::exchange(tensor_fields_, 0) != kBothFields) Fail(kInvalidArgument, kLacksField);
      tensor_ = &AddMember(manifest_.tensors, path, kMaxTensors);
    } else if (path[2] == "dtype") {
      Expect(path, value, kString);
      tensor_->dtype = ParseDType(value.text);
      tensor_fields_ |= kDTypeField;
    } else if (path[2] == "tied_to") {
      Expect(path, value, kString);
      tensor_->tied_to = value.text;
    } else if (path[2] == "shape" && path.size() == 3) {
      Expect(path, value, kArray);
      tensor_->dims = {};
      tensor_fields_ |= kShapeField;
    } else if (path[2] == "shape") {
      Expect(path, value, kCount);
      CheckRank(path[1], tensor_->dims.size() + 1);
      tensor_->dims.push_back(value.count);
    }
  }

  void OnFile(JsonPath path, const JsonValue& value) {
    const auto count = [&] {
      Expect(path, value, kCount);
      return static_cast<std::size_t>(value.count);
    };
    if (path.size() == 2) {
      Expect(path, value, kObject);
      file_ = &AddMember(manifest_.files, path, kMaxStateFiles);
    } else if (path[2] == "bytes") {
      file_->bytes = count();
    } else if (path[2] == "header_bytes") {
      file_->header_bytes = count();
    } else if (path[2] == "block_bytes") {
      file_->checksums.block_bytes = count();
    } else if (path[2] == "checksums") {
      Expect(path, value, kString);
      OnChecksums(path, value.text);
    }
  }

  void OnChecksums(JsonPath path, std::string_view text) {
    for (std::size_t at = 0; at < text.size(); at += kHexDigits) {
      const std::string_view digits = text.substr(at, kHexDigits);
      std::uint64_t& value = file_->checksums.values.emplace_back();
      const char* end = std::from_chars(digits.begin(), digits.end(), value, 16).ptr;
      if (std::cmp_not_equal(end - digits.begin(), kHexDigits)) {
        Fail(kInvalidArgument, "it has other than groups of 16 hexadecimal digits at ", Where(path),
             ".");
      }
    }
  }

  Manifest manifest_;
  bool has_version_ = false;
  ManifestTensor* tensor_ = nullptr;
  unsigned tensor_fields_ = kBothFields;
  ManifestFile* file_ = nullptr;
};

void CheckTensors(const std::map<std::string, ManifestTensor>& tensors) {
  for (const auto& [name, tensor] : tensors) {
    CheckedBytesOf({name, tensor.dtype, tensor.dims});
    if (tensor.tied_to.empty()) continue;
    const auto other = tensors.find(tensor.tied_to);
    if (other == tensors.end() || !other->second.tied_to.empty() ||
        other->second.dtype != tensor.dtype || other->second.dims != tensor.dims) {
      Fail(kInvalidArgument, "tensor ", Quote(name), " cannot be tied to ", Quote(tensor.tied_to),
           ".");
    }
  }
}

void CheckFiles(const std::map<std::string, ManifestFile>& files) {
  std::size_t header_bytes = 0;
  for (const auto& [name, file] : files) {
    if (!IsRankShardName(name)) Fail(kInvalidArgument, Quote(name), " is no name of a shard.");
    const std::size_t block = file.checksums.block_bytes;
    if (!std::has_single_bit(block) || block < kLeastBlockBytes || block > kMostBlockBytes ||
        file.checksums.values.size() != DivideUp(file.bytes, block) ||
        file.header_bytes > std::min(file.bytes, kLengthBytes + kMaxHeaderBytes)) {
      Fail(kInvalidArgument, "its sizes and checksums for ", Quote(name), " do not fit together.");
    }
    header_bytes += file.header_bytes;
  }
  if (header_bytes > kMaxStateHeaderBytes) {
    Fail(kOutOfRange, "its shards have more than ", kMaxStateHeaderBytes, " bytes of headers.");
  }
}

}  // namespace

std::size_t BlockBytesFor(std::size_t file_bytes) {
  return std::clamp(std::bit_ceil(file_bytes / kUsualMostBlocks), kLeastBlockBytes,
                    kMostBlockBytes);
}

std::string RenderManifest(const Manifest& manifest) {
  const std::string body = StrCat(R"({"version":)", kManifestVersion, R"(,"metadata":)",
                                  RenderObject(manifest.metadata, ToJsonString), R"(,"tensors":)",
                                  RenderObject(manifest.tensors, RenderTensor), R"(,"files":)",
                                  RenderObject(manifest.files, RenderFile));
  return body + EndingOf(body);
}

void CheckManifestChecksum(std::string_view json) {
  // What an editor adds at either end changes nothing.
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  json = Trim(json.substr(json.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0));
  const std::size_t body_bytes = json.size() - std::min(json.size(), EndingOf("").size());
  if (json.substr(body_bytes) == EndingOf(json.substr(0, body_bytes))) return;
  Fail(kInvalidArgument, "it is damaged or was edited, and does not end in its own checksum. ",
       "Copy the file again, or load another state.");
}

Manifest ParseManifest(std::string_view json) {
  if (json.size() > kMaxManifestBytes) {
    Fail(kOutOfRange, "a manifest may have ", kMaxManifestBytes, " bytes, not ", json.size(), ".");
  }
  Manifest manifest = ManifestParser().Parse(json);
  CheckTensors(manifest.tensors);
  CheckFiles(manifest.files);
  return manifest;
}

}  // namespace paddle_lite::io
