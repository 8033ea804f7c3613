#include "framework/training/saving/parts.h"

#include <map>
#include <tuple>

#include "framework/tensor/internal.h"

namespace paddle_lite::saving {
namespace {

using enum ErrorCode;

template <typename... Words>
[[noreturn]] void RefusePart(const StatePart& part, ErrorCode code, const Words&... words) {
  Fail(code, "tensor ", Quote(part.name), " ", words...);
}

PartInfo DescribeOne(const StatePart& part) {
  const Tensor& tensor = part.tensor;
  const bool is_whole = part.dims.empty();
  PartInfo info = {part.name, tensor.dtype(), is_whole ? tensor.dims() : part.dims};
  info.per_rank = part.per_rank;
  if (part.name.empty()) Fail(kInvalidArgument, "a part has no name.");
  io::CheckForHeader(io::ListedTensor{part.name, info.dtype, info.dims});
  try {
    Operand::Read(tensor).ThrowIfFailed();
    CheckedBytes(info.dims, info.dtype);
    info.box = {is_whole ? std::vector<std::int64_t>(tensor.rank(), 0) : part.offsets,
                tensor.dims()};
  } catch (const Error& error) {
    FailBecause(error, "tensor ", Quote(part.name), " cannot be used. ", error.what());
  }
  if (is_whole && !part.offsets.empty()) {
    RefusePart(part, kInvalidArgument, "has offsets, so it needs the whole tensor's dims too.");
  }
  if (part.per_rank && !is_whole) {
    RefusePart(part, kInvalidArgument, "is per_rank, and so is whole and takes no dims.");
  }
  if (!info.box.IsWithin(info.dims)) {
    RefusePart(part, kOutOfRange, "has shape ", info.dims, ", which has no box of ", tensor.dims(),
               " at offsets ", info.box.offsets, ".");
  }
  return info;
}

auto ViewOf(const Tensor& tensor) {
  std::vector<std::int64_t> layout(tensor.dims().begin(), tensor.dims().end());
  layout.insert(layout.end(), tensor.strides().begin(), tensor.strides().end());
  return std::tuple(Operand::Read(tensor).data, tensor.dtype(), std::move(layout));
}

}  // namespace

RankParts Describe(const std::vector<StatePart>& parts, const io::Metadata& metadata) {
  io::CheckForHeader(metadata);
  RankParts rank = {.metadata = metadata};
  std::map<decltype(ViewOf(Tensor())), std::size_t> first_with_view;
  for (const StatePart& part : parts) {
    const std::size_t index = rank.parts.size();
    PartInfo& info = rank.parts.emplace_back(DescribeOne(part));
    info.view = info.box.empty()
                    ? index
                    : first_with_view.try_emplace(ViewOf(part.tensor), index).first->second;
  }
  return rank;
}

void PutParts(const RankParts& rank, MessageWriter& message) {
  message.Put(rank.parts.size());
  for (const PartInfo& part : rank.parts) {
    message.Put(part.name);
    message.Put(part.dtype);
    message.Put(part.dims);
    message.Put(part.box.offsets);
    message.Put(part.box.dims);
    message.Put(part.per_rank);
    message.Put(part.view);
  }
  message.Put(rank.metadata.size());
  for (const auto& [key, value] : rank.metadata) {
    message.Put(key);
    message.Put(value);
  }
}

RankParts GetParts(MessageReader& message) {
  RankParts rank;
  for (auto left = message.Get<std::size_t>(); left > 0; --left) {
    rank.parts.push_back({message.GetText(),
                          message.Get<DType>(),
                          message.GetShape(),
                          {message.GetShape(), message.GetShape()},
                          message.Get<bool>(),
                          message.Get<std::size_t>()});
  }
  for (auto left = message.Get<std::size_t>(); left > 0; --left) {
    std::string key = message.GetText();
    rank.metadata.emplace_hint(rank.metadata.end(), std::move(key), message.GetText());
  }
  return rank;
}

}  // namespace paddle_lite::saving
