// What a WeightCache can give, and where in the checkpoint each weight's elements are.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "framework/io/internal.h"
#include "framework/io/reader.h"

namespace paddle_lite::offload {

// An index into a WeightList.
using WeightId = std::size_t;

// A box of a stored tensor, and the view of the weight that it fills. Both are in elements.
struct WeightPart {
  const io::StoredTensor* stored = nullptr;
  std::vector<std::int64_t> offsets = {};
  Shape dims = {};
  std::int64_t first = 0;
  Shape strides = {};
};

// A contiguous tensor, which its parts fill between them.
struct Weight {
  std::string name = {};
  Shape dims = {};
  DType dtype = DType::kFloat32;
  std::vector<WeightPart> parts = {};

  std::size_t bytes() const;
  // The stored tensor whose bytes it is, from the first on and with no conversion. Otherwise null.
  const io::StoredTensor* AsStored() const;
};

class WeightList {
 public:
  // The checkpoint's tensors, cast as the loader would. Names that the file ties are one weight.
  WeightList(const CheckpointReader& reader, std::optional<DType> dtype);
  // Throws for a part that lies outside its stored tensor or its weight, or cannot be cast.
  WeightList(const CheckpointReader& reader, std::vector<Weight> weights);

  const io::Checkpoint& checkpoint() const { return *checkpoint_; }
  std::size_t size() const { return weights_.size(); }
  const Weight& operator[](WeightId id) const { return weights_[id]; }

  // Throws kNotFound.
  WeightId Find(std::string_view name) const;

 private:
  std::shared_ptr<const io::Checkpoint> checkpoint_;
  std::vector<Weight> weights_;
  std::map<std::string, WeightId, std::less<>> ids_;
};

}  // namespace paddle_lite::offload
