// How NumPy pickles its arrays and scalars.
#pragma once

#include <optional>
#include <string>

#include "framework/io/formats/listing_builder.h"
#include "framework/io/formats/numpy/element_type.h"
#include "framework/io/formats/pickle/pickle.h"

namespace paddle_lite::io {

bool IsNumpyArray(const PickleValue& value);
// Not of strings or of objects.
bool IsNumpyArrayOfNumbers(const PickleValue& value);

// Nothing unless `object` is a real number or a string of NumPy's.
std::optional<std::string> NumpyScalarText(const Pickle& pickle, const PickleValue& object);
bool IsNumpyString(const PickleValue& value);

class PickledArray {
 public:
  // Takes what IsNumpyArray.
  PickledArray(const Pickle& pickle, const PickleValue& object, std::string name);

  bool is_scalar() const { return tensor_.dims.empty(); }
  // The list of its elements, for an array of objects. Else null.
  const PickleValue* objects() const { return type_.holds_objects() ? data_ : nullptr; }

  // For any other array. Strings become metadata.
  void AddTo(ListingBuilder& listing) const;

 private:
  [[noreturn]] void Refuse() const;
  void Transpose(const PickleValue& order);

  const Pickle& pickle_;
  ListedTensor tensor_;
  NumpyType type_;
  const PickleValue* data_ = nullptr;
};

}  // namespace paddle_lite::io
