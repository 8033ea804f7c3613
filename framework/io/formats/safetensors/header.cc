#include "framework/io/formats/safetensors/header.h"

#include <algorithm>
#include <array>
#include <utility>

#include "framework/io/formats/json.h"
#include "framework/io/formats/listing_builder.h"
#include "platform/internal.h"

namespace paddle_lite::io {
namespace {

using enum ErrorCode;
using enum JsonValue::Kind;

constexpr std::string_view kMetadataKey = "__metadata__";

// Empty for a dtype that the format lacks.
std::string_view NameInHeader(DType dtype) { return FactsOf(dtype).safetensors_name; }

// A type of fewer than 8 bits, whose shape in a header counts values and not bytes.
struct PackedType {
  std::string_view name;
  std::int64_t block_values;
  std::int64_t block_bytes;
  std::optional<DType> dtype;  // Of a block.
};
constexpr PackedType kPackedTypes[] = {{"F4", 2, 1, DType::kFloat4E2M1x2},
                                       {"F6_E2M3", 4, 3, std::nullopt},
                                       {"F6_E3M2", 4, 3, std::nullopt}};

[[noreturn]] void Refuse(const ListedTensor& entry, std::string_view why,
                         ErrorCode code = kInvalidArgument) {
  Fail(code, "tensor ", Quote(entry.name), " ", why);
}

// Counts the last dimension in blocks. If a row is not whole blocks, the tensor becomes one row.
void Pack(ListedTensor& entry, const PackedType& type) {
  const Shape values = entry.dims;
  const bool has_rows = !values.empty() && values[-1] % type.block_values == 0;
  if (!has_rows) entry.dims = {static_cast<std::int64_t>(entry.bytes)};
  if (entry.dims[-1] % type.block_values != 0) {
    Refuse(entry, StrCat("is ", type.name, " ", values, ", which is not a whole number of bytes."));
  }
  entry.dims[-1] = entry.dims[-1] / type.block_values * type.block_bytes;
  entry.bytes = entry.bytes / type.block_values * type.block_bytes;
  if (has_rows && type.dtype) {
    entry.dtype = *type.dtype;
  } else {
    entry.blocks = std::make_shared<Blocks>(Blocks{std::string(type.name), values});
  }
}

std::pair<std::string_view, Shape> DTypeAndShapeInHeader(const ListedTensor& entry) {
  if (entry.name == kMetadataKey) Refuse(entry, "has a name that the format reserves.");
  if (entry.blocks) return {entry.blocks->type, entry.blocks->dims};
  if (NameInHeader(entry.dtype).empty()) {
    Refuse(entry,
           StrCat("is ", entry.dtype, ", which the format lacks. Cast it to complex64, or ",
                  "save its parts as float64."),
           kUnimplemented);
  }
  Shape dims = entry.dims;
  if (entry.dtype == DType::kFloat4E2M1x2 &&
      (dims.empty() || __builtin_mul_overflow(dims[-1], 2, &dims[-1]))) {
    Refuse(entry, "is a pair of float4 values with no dimension to hold them. Reshape it to [1].");
  }
  return {NameInHeader(entry.dtype), dims};
}

void CheckCount(std::size_t count, std::string_view what) {
  if (count > kMaxTensors) Fail(kOutOfRange, "there are more than ", kMaxTensors, " ", what, ".");
}

// Collects the entries as the values go by. Fields that it does not know are skipped.
class HeaderParser {
 public:
  FileListing Parse(std::string_view json) && {
    WalkJson(json, "the header", [this](JsonPath path, const JsonValue& value) {
      if (path.empty()) {
        if (value.kind != kObject) Fail(kInvalidArgument, "the header is not a JSON object.");
      } else if (path[0] == kMetadataKey) {
        OnMetadata(path, value);
      } else if (path.size() == 1) {
        OnEntry(path[0], value);
      } else if (path[1] == "dtype") {
        OnDType(value);
      } else if (path[1] == "shape") {
        OnShape(path.size() == 2, value);
      } else if (path[1] == "data_offsets") {
        OnOffsets(path.size() == 2, value);
      }
    });
    FinishEntry();
    return std::move(header_);
  }

 private:
  // What the last entry has given so far.
  struct Fields {
    bool has_dtype = false;
    bool has_shape = false;
    bool has_offsets = false;
    const PackedType* packed = nullptr;
    std::size_t offset_count = 0;
    std::array<std::size_t, 2> offsets = {};
  };

  ListedTensor& entry() { return header_.tensors.back(); }

  void OnMetadata(JsonPath path, const JsonValue& value) {
    if (path.size() == 1) {
      if (std::exchange(has_metadata_, true)) Fail(kInvalidArgument, "__metadata__ appears twice.");
      if (value.kind == kObject || value.kind == kNull) return;
      Fail(kInvalidArgument, "__metadata__ is not a JSON object.");
    }
    if (value.kind != kString) {
      Fail(kInvalidArgument, "metadata ", Quote(path[1]), " is not a string.");
    }
    if (!header_.metadata.emplace(path[1], value.text).second) {
      Fail(kInvalidArgument, "metadata ", Quote(path[1]), " appears twice.");
    }
    CheckCount(header_.metadata.size(), "metadata entries");
  }

  void OnEntry(const std::string& name, const JsonValue& value) {
    FinishEntry();
    CheckCount(header_.tensors.size() + 1, "tensors");
    header_.tensors.push_back({name});
    fields_ = {};
    if (value.kind != kObject) Refuse(entry(), "is not described by a JSON object.");
  }

  void OnDType(const JsonValue& value) {
    if (std::exchange(fields_.has_dtype, true)) Refuse(entry(), "has two dtypes.");
    if (value.kind != kString) Refuse(entry(), "has a dtype that is not a string.");
    const auto* packed = std::ranges::find(kPackedTypes, value.text, &PackedType::name);
    if (packed != std::end(kPackedTypes)) {
      fields_.packed = packed;
      entry().dtype = DType::kUInt8;
      return;
    }
    const auto* found = std::ranges::find(kAllDTypes, value.text, NameInHeader);
    if (found == kAllDTypes.end() || value.text.empty()) {
      std::string why = StrCat("has the unsupported dtype ", Quote(value.text), ". Supported:");
      for (const DType dtype : kAllDTypes) {
        if (!NameInHeader(dtype).empty()) why += StrCat(" ", NameInHeader(dtype));
      }
      for (const PackedType& type : kPackedTypes) {
        if (!type.dtype) why += StrCat(" ", type.name);
      }
      Refuse(entry(), why + ".", kUnimplemented);
    }
    entry().dtype = *found;
  }

  void OnShape(bool starts, const JsonValue& value) {
    if (value.kind != (starts ? kArray : kCount)) {
      Refuse(entry(), "has a shape that is not a list of integers from 0 to 2^63 - 1.");
    }
    if (starts) {
      if (std::exchange(fields_.has_shape, true)) Refuse(entry(), "has two shapes.");
    } else {
      CheckRank(entry().name, entry().dims.size() + 1);
      entry().dims.push_back(value.count);
    }
  }

  void OnOffsets(bool starts, const JsonValue& value) {
    if (starts && std::exchange(fields_.has_offsets, true)) {
      Refuse(entry(), "has data_offsets twice.");
    }
    if (value.kind != (starts ? kArray : kCount) || fields_.offset_count == 2) RefuseOffsets();
    if (!starts) fields_.offsets[fields_.offset_count++] = value.count;
  }

  [[noreturn]] void RefuseOffsets() {
    Refuse(entry(), "has data_offsets that are not a begin and an end, from 0 to 2^63 - 1.");
  }

  void FinishEntry() {
    if (header_.tensors.empty()) return;
    if (!fields_.has_dtype) Refuse(entry(), "has no dtype.");
    if (!fields_.has_shape) Refuse(entry(), "has no shape.");
    if (!fields_.has_offsets) Refuse(entry(), "has no data_offsets.");
    const auto [begin, end] = fields_.offsets;
    if (fields_.offset_count != 2 || end < begin) RefuseOffsets();
    entry().bytes = CheckedBytesOf(entry());
    if (fields_.packed != nullptr) Pack(entry(), *fields_.packed);
    if (entry().bytes != end - begin) {
      Refuse(entry(),
             StrCat("is ", entry().dtype, " ", entry().dims, ", which takes ", entry().bytes,
                    " bytes, but its data_offsets span ", end - begin, "."));
    }
    entry().offset = begin;
  }

  FileListing header_;
  Fields fields_;
  bool has_metadata_ = false;
};

void CheckCoverage(const std::vector<ListedTensor>& entries, std::size_t data_bytes) {
  std::vector<const ListedTensor*> order;
  order.reserve(entries.size());
  for (const ListedTensor& entry : entries) order.push_back(&entry);
  std::sort(order.begin(), order.end(), [](const ListedTensor* a, const ListedTensor* b) {
    return std::pair(a->offset, a->bytes) < std::pair(b->offset, b->bytes);
  });
  std::size_t end = 0;
  for (std::size_t i = 0; i < order.size(); ++i) {
    const ListedTensor& entry = *order[i];
    if (entry.offset < end) Refuse(entry, StrCat("overlaps ", Quote(order[i - 1]->name), "."));
    if (entry.offset > end) {
      Refuse(entry, StrCat("follows a hole of ", entry.offset - end, " bytes in the data."));
    }
    end += entry.bytes;
  }
  if (end > data_bytes) {
    Fail(kInvalidArgument, "the file is truncated: it has ", data_bytes, " of the ", end,
         " bytes of data that its header describes. Download or copy it again.");
  }
  if (end < data_bytes) {
    Fail(kInvalidArgument, "the file has ", data_bytes - end,
         " trailing bytes that belong to no tensor. Download or copy it again.");
  }
}

}  // namespace

FileListing ParseHeader(std::string_view json, std::size_t data_bytes) {
  FileListing header = HeaderParser().Parse(json);
  std::vector<ListedTensor>& entries = header.tensors;
  std::sort(entries.begin(), entries.end(),
            [](const ListedTensor& a, const ListedTensor& b) { return a.name < b.name; });
  for (std::size_t i = 1; i < entries.size(); ++i) {
    if (entries[i].name == entries[i - 1].name) Refuse(entries[i], "appears twice.");
  }
  CheckCoverage(entries, data_bytes);
  return header;
}

void CheckForHeader(const ListedTensor& entry) {
  ToJsonString(entry.name);
  DTypeAndShapeInHeader(entry);
}

void CheckForHeader(const Metadata& metadata) {
  for (const auto& [key, value] : metadata) {
    ToJsonString(key);
    ToJsonString(value);
  }
}

std::string RenderHeader(const FileListing& header) {
  CheckCount(header.tensors.size(), "tensors");
  CheckCount(header.metadata.size(), "metadata entries");
  std::string json = "{";
  const auto comma = [&] { return json.back() == '{' || json.back() == '[' ? "" : ","; };
  if (!header.metadata.empty()) {
    json += StrCat(ToJsonString(kMetadataKey), ":{");
    for (const auto& [key, value] : header.metadata) {
      json += StrCat(comma(), ToJsonString(key), ":", ToJsonString(value));
    }
    json += '}';
  }
  for (const ListedTensor& entry : header.tensors) {
    const auto [dtype, dims] = DTypeAndShapeInHeader(entry);
    json += StrCat(comma(), ToJsonString(entry.name), R"(:{"dtype":")", dtype, R"(","shape":[)");
    for (const std::int64_t dim : dims) json += StrCat(comma(), dim);
    json += StrCat(R"(],"data_offsets":[)", entry.offset, ",", entry.offset + entry.bytes, "]}");
  }
  json += '}';
  json.resize(RoundUp(json.size(), 8), ' ');
  if (json.size() > kMaxHeaderBytes) {
    Fail(kOutOfRange, "the header would take ", json.size(), " bytes, and the format allows ",
         kMaxHeaderBytes, ". Spread the tensors over several files, or shorten the metadata.");
  }
  const auto length = std::bit_cast<std::array<char, kLengthBytes>>(json.size());
  return json.insert(0, length.data(), length.size());
}

}  // namespace paddle_lite::io
