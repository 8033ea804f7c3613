#include "framework/io/formats/pickle/torch_tensor.h"

#include <algorithm>
#include <utility>

#include "framework/io/formats/listing_builder.h"
#include "framework/tensor/internal.h"
#include "platform/internal.h"

namespace paddle_lite::io {
namespace {

using enum ErrorCode;
using enum PickleValue::Kind;

constexpr std::string_view kRebuildTensor = "torch._utils._rebuild_tensor";

std::string_view LastPart(std::string_view name) { return name.substr(name.rfind('.') + 1); }

bool IsCount(const PickleValue* value) { return value->kind == kInt && value->number >= 0; }

bool IsCounts(const PickleValue* value) {
  return value->kind == kTuple && std::ranges::all_of(value->items, IsCount);
}

std::vector<std::int64_t> NumbersOf(const PickleValue* tuple) {
  std::vector<std::int64_t> numbers;
  numbers.reserve(tuple->items.size());
  for (const PickleValue* item : tuple->items) numbers.push_back(item->number);
  return numbers;
}

[[noreturn]] void Refuse(const ListedTensor& tensor, std::string_view why,
                         ErrorCode code = kInvalidArgument) {
  Fail(code, "tensor ", Quote(tensor.name), " ", why);
}

DType DTypeNamed(const PickleValue& global, const ListedTensor& tensor) {
  const auto* found = std::ranges::find(kAllDTypes, LastPart(global.short_text()),
                                        [](DType dtype) { return FactsOf(dtype).name; });
  if (found != kAllDTypes.end()) return *found;
  Refuse(tensor,
         StrCat("has the unsupported dtype ", Quote(global.short_text()),
                ". In PyTorch, cast it or view it as uint8, and save it again."),
         kUnimplemented);
}

// `flags` is a dict such as {"conj": True}.
void ApplyFlags(const PickleValue& flags, ListedTensor& tensor) {
  for (std::size_t i = 0; flags.kind == kDict && i < flags.items.size(); i += 2) {
    const std::string_view flag = flags.items[i]->short_text();
    // Where negation flips a bit. A zero of the other float8 kinds has no sign.
    const bool has_sign =
        IsComplex(tensor.dtype) || (IsFloating(tensor.dtype) && SizeOf(tensor.dtype) > 1);
    if (i > 2 || (flag != "conj" && !(flag == "neg" && has_sign))) {
      Refuse(tensor, StrCat("has the flag ", Quote(flag), ". In PyTorch, save a clone of it."),
             kUnimplemented);
    }
    const bool is_set = flags.items[i + 1]->number != 0;
    if (flag == "neg") tensor.fix.negate = is_set;
    if (flag == "conj") tensor.fix.conjugate = is_set && IsComplex(tensor.dtype);
  }
}

// Places the tensor `first` elements into the storage.
void Locate(ListedTensor& tensor, std::size_t first, const EncodedRun& storage) {
  if (tensor.bytes == 0) return;
  const std::size_t width = SizeOf(tensor.dtype);
  if (first > storage.bytes / width || SpannedBytes(tensor) > storage.bytes - first * width) {
    Refuse(tensor, StrCat("reaches past its storage of ", storage.bytes, " bytes."));
  }
  LocateIn(storage, first * width, tensor);
  tensor.storage = storage.offset;  // No two storages with bytes have the same, and none has 0.
}

}  // namespace

// ("storage", type, key, device, elements), and in the older format None or (key, first, elements).
std::optional<TorchStorageId> TorchStorageId::Of(const PickleValue& value) {
  if (value.kind != kPersistentId) return std::nullopt;
  const auto& parts = value.items[0]->items;
  if (parts.size() < 5 || parts[0]->short_text() != "storage") return std::nullopt;
  TorchStorageId id = {parts[2]->short_text(), LastPart(parts[1]->short_text()), 0};
  if (parts.size() > 5 && parts[5]->kind != kNone) {
    if (parts[5]->items.size() != 3 || !IsCount(parts[5]->items[1])) return std::nullopt;
    id.first = parts[5]->items[1]->number;
  }
  return id;
}

DType TorchStorageId::dtype() const {
  using enum DType;
  constexpr std::pair<std::string_view, DType> kTypes[] = {{"FloatStorage", kFloat32},
                                                           {"HalfStorage", kFloat16},
                                                           {"BFloat16Storage", kBFloat16},
                                                           {"DoubleStorage", kFloat64},
                                                           {"LongStorage", kInt64},
                                                           {"IntStorage", kInt32},
                                                           {"ShortStorage", kInt16},
                                                           {"CharStorage", kInt8},
                                                           {"ByteStorage", kUInt8},
                                                           {"UntypedStorage", kUInt8},
                                                           {"BoolStorage", DType::kBool},
                                                           {"ComplexFloatStorage", kComplex64},
                                                           {"ComplexDoubleStorage", kComplex128}};
  for (const auto& [name, dtype] : kTypes) {
    if (name == type) return dtype;
  }
  Fail(kUnimplemented, "it has a storage of the unsupported type ", Quote(type),
       ". In PyTorch, dequantize() or cast its tensors, and save them again.");
}

std::optional<TorchTensorCall> TorchTensorCall::Of(const PickleValue& object) {
  TorchTensorCall call = {object.called(), &object.arguments(), nullptr};
  // (function, class, its arguments, attributes)
  const auto& outer = object.arguments().items;
  if (call.function.starts_with("torch._tensor._rebuild_from_type") && outer.size() == 4) {
    call = {outer[0]->short_text(), outer[2], outer[3]};
  }
  if (!call.function.starts_with(kRebuildTensor)) return std::nullopt;
  const std::string_view version = call.function.substr(kRebuildTensor.size());
  if (!version.empty() && version != "_v2" && version != "_v3") return std::nullopt;
  return call;
}

// (storage, first element, dims, strides), then from version 2 (requires_grad, hooks), in version 3
// the dtype, and perhaps flags.
ListedTensor TorchTensorCall::List(std::string name, const TorchStorages& storages) const {
  ListedTensor tensor = {std::move(name)};
  const auto& given = arguments->items;
  const bool names_dtype = function.ends_with("_v3");
  const std::size_t flags_at = names_dtype ? 7 : 6;
  if (given.size() < (names_dtype ? 7 : 4)) Refuse(tensor, "lacks some of its description.");
  if (given[0]->called() == "torch.storage._load_from_bytes") {
    Refuse(tensor, "was written by pickle.dump. Load it in Python, and save it with torch.save.",
           kUnimplemented);
  }
  CheckRank(tensor.name, std::max(given[2]->items.size(), given[3]->items.size()));
  const std::optional<TorchStorageId> id = TorchStorageId::Of(*given[0]);
  if (!id || !IsCount(given[1]) || !IsCounts(given[2]) || !IsCounts(given[3]) ||
      given[2]->items.size() != given[3]->items.size()) {
    Refuse(tensor, "has a malformed storage, offset, shape or strides.");
  }
  const auto storage = storages.runs.find(id->key);
  if (storage == storages.runs.end()) {
    Refuse(tensor, StrCat("has the storage ", Quote(id->key), ", which the file lacks."));
  }
  tensor.dtype = names_dtype ? DTypeNamed(*given[6], tensor) : id->dtype();
  tensor.dims = NumbersOf(given[2]);
  tensor.bytes = CheckedBytesOf(tensor);
  tensor.strides = NumbersOf(given[3]);
  for (int dim = 0; dim < tensor.dims.size(); ++dim) {
    if (tensor.dims[dim] == 1) tensor.strides[dim] = 0;  // So that one view has one description.
  }
  if (IsContiguous(tensor.dims, tensor.strides)) tensor.strides = {};
  tensor.fix.swap_bytes = storages.big_endian && SizeOf(tensor.dtype) > 1;
  if (given.size() > flags_at) ApplyFlags(*given[flags_at], tensor);
  Locate(tensor, static_cast<std::size_t>(id->first) + given[1]->number, storage->second);
  return tensor;
}

bool IsTorchData(const PickleValue& value) {
  if (value.kind == kPersistentId) {
    // The older format also keeps the source of each module's class there.
    const auto& parts = value.items[0]->items;
    return parts.empty() || parts[0]->short_text() != "module";
  }
  const std::string_view called = value.called();
  return called.starts_with("torch.") &&
         (LastPart(called).starts_with("_rebuild_") || LastPart(called) == "_load_from_bytes");
}

}  // namespace paddle_lite::io
