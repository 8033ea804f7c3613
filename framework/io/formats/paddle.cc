#include "framework/io/formats/paddle.h"

#include <algorithm>
#include <utility>

#include "framework/io/formats/pickle/walk.h"
#include "platform/internal.h"

namespace paddle_lite::io {
namespace {

using Kind = PickleValue::Kind;

constexpr std::string_view kNamesKey = "StructuredToParameterName@@";
// With protocols 2 and 3, an array past 1 GiB is flattened and split. This says how.
constexpr std::string_view kSplitsKey = "UnpackBigParamInfor@@";

bool IsFromPaddle(const Pickle& pickle) {
  const std::string path = ToLower(pickle.file().version().path);
  return path.ends_with(".pdparams") || path.ends_with(".pdopt") ||
         pickle.root().Find(kNamesKey) != nullptr ||
         std::ranges::any_of(pickle.values(), UnwrapPaddleTensor);
}

using TensorsByName = std::map<std::string, ListedTensor>;

// Takes the slices out of `tensors`.
ListedTensor Join(const Pickle& pickle, const std::string& name, const PickleValue& split,
                  TensorsByName& tensors) {
  const auto refuse = [&] {
    Fail(ErrorCode::kInvalidArgument, "the slices of tensor ", Quote(name), " do not make it up.");
  };
  const PickleValue* dims = split.Find("OriginShape");
  const PickleValue* slices = split.Find("slices");
  if (dims == nullptr || slices == nullptr || slices->items.empty()) refuse();
  ListedTensor whole = {name};
  CheckName(name);
  CheckRank(name, dims->items.size());
  for (const PickleValue* dim : dims->items) {
    if (dim->kind != Kind::kInt) refuse();
    whole.dims.push_back(dim->number);
  }
  EncodedBytes bytes;
  for (const PickleValue* key : slices->items) {
    if (!key->is_string()) refuse();
    const auto node = tensors.extract(pickle.TextOf(*key));
    if (node.empty() || node.mapped().dims.size() != 1) refuse();
    const ListedTensor& slice = node.mapped();
    if (!bytes.runs.empty() && (slice.dtype != whole.dtype || slice.fix != whole.fix)) refuse();
    whole.dtype = slice.dtype;
    whole.fix = slice.fix;
    bytes.runs.push_back(slice.encoded ? slice.encoded->runs.front()
                                       : EncodedRun{.offset = slice.offset,
                                                    .stored_bytes = slice.bytes,
                                                    .bytes = slice.bytes});
  }
  whole.bytes = CheckedBytesOf(whole);
  if (whole.bytes != bytes.size()) refuse();
  whole.encoded = std::make_shared<EncodedBytes>(std::move(bytes));
  return whole;
}

void JoinSplitArrays(const Pickle& pickle, const PickleValue& splits, FileListing& listing) {
  TensorsByName tensors;
  std::vector<ListedTensor> kept;  // With any name that comes twice, for OpenCheckpoint to refuse.
  for (ListedTensor& tensor : listing.tensors) {
    if (!tensors.emplace(tensor.name, tensor).second) kept.push_back(std::move(tensor));
  }
  for (std::size_t i = 0; i < splits.items.size(); i += 2) {
    if (!splits.items[i]->is_string()) continue;
    kept.push_back(Join(pickle, pickle.TextOf(*splits.items[i]), *splits.items[i + 1], tensors));
  }
  for (auto& [name, tensor] : tensors) kept.push_back(std::move(tensor));
  listing.tensors = std::move(kept);
  std::erase_if(listing.metadata,
                [](const auto& entry) { return entry.first.starts_with(kSplitsKey); });
}

}  // namespace

FileListing ListPaddlePickle(const Pickle& pickle) {
  ListingBuilder builder;
  WalkPickle(pickle, {}, "", builder);
  FileListing listing = std::move(builder).FinishWithDistinctNames();
  const PickleValue* splits = pickle.root().Find(kSplitsKey);
  if (splits != nullptr && splits->kind == Kind::kDict) JoinSplitArrays(pickle, *splits, listing);
  if (!IsFromPaddle(pickle)) return listing;
  for (ListedTensor& tensor : listing.tensors) {
    if (tensor.dtype == DType::kUInt16) tensor.dtype = DType::kBFloat16;
  }
  return listing;
}

}  // namespace paddle_lite::io
