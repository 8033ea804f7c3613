#include "framework/distributed/calls/part_shapes.h"

#include <functional>
#include <numeric>

#include "framework/distributed/group/run_collective.h"
#include "platform/internal.h"

namespace paddle_lite::distributed {
namespace {

constexpr int kDimAt = 1 + Shape::kMaxRank;
constexpr int kLengthsAt = kDimAt + 1;

}  // namespace

PartShapes::PartShapes(const Group& group, const CollectiveRequest& request,
                       const CheckedRequest& checked)
    : ranks_(group.size()) {
  const auto root_if = [&](Operation operation) {
    return request.operation == operation ? std::optional(request.root) : std::nullopt;
  };
  Append(checked.input, checked.input_parts, root_if(Operation::kGather));
  Append(checked.output, checked.output_parts, root_if(Operation::kScatter));
  all_.resize(mine_.size() * ranks_);
}

void PartShapes::Append(const Tensor* tensor, const std::optional<Parts>& parts,
                        std::optional<int> only_with) {
  Shape shape;
  if (tensor != nullptr) shape = parts ? parts->ShapeOf(0) : tensor->dims();
  mine_.push_back(shape.size());
  for (int dim = 0; dim < Shape::kMaxRank; ++dim)
    mine_.push_back(dim < shape.size() ? shape[dim] : 0);
  mine_.push_back(parts && !parts->stacked() ? parts->dim() : -1);
  for (int other = 0; other < ranks_; ++other) {
    if (tensor == nullptr || only_with.value_or(other) != other) {
      mine_.push_back(-1);
    } else {
      mine_.push_back(parts ? parts->Length(other) : 0);
    }
  }
}

Shape PartShapes::ShapeOf(int rank, Direction direction, int other) const {
  const std::int64_t* words = &all_[rank * mine_.size() + direction * mine_.size() / 2];
  const std::int64_t length = words[kLengthsAt + other];
  if (length < 0) return {0};
  Shape shape(std::span(words + 1, words[0]));
  if (words[kDimAt] >= 0) shape[static_cast<int>(words[kDimAt])] = length;
  return shape;
}

std::int64_t PartShapes::Count(int from, int to) const {
  const Shape shape = ShapeOf(from, kSent, to);
  if (std::ranges::count(shape, 0) > 0) return 0;  // The other dimensions' product may overflow.
  return std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies());
}

void PartShapes::Exchange(Group& group, const Announcement& announcement) {
  RunOnHost(group,
            {.operation = Operation::kAllGather,
             .out = reinterpret_cast<std::byte*>(all_.data()),
             .in = reinterpret_cast<const std::byte*>(mine_.data()),
             .count = std::ssize(mine_),
             .dtype = DType::kInt64},
            announcement);
  for (int from = 0; from < ranks_; ++from) {
    for (int to = 0; to < ranks_; ++to) {
      const Shape sent = ShapeOf(from, kSent, to);
      const Shape expected = ShapeOf(to, kExpected, from);
      if (sent == expected) continue;
      const std::string message =
          StrCat("The ranks disagree. In ", NameOf(announcement.signature.operation), ", rank ",
                 group.NameOf(from), " sends ", announcement.signature.dtype, sent, " to rank ",
                 group.NameOf(to), ", which expects ", expected, ".");
      group.health().Close(ErrorCode::kInvalidArgument, message);
      Fail(ErrorCode::kInvalidArgument, message);
    }
  }
}

}  // namespace paddle_lite::distributed
