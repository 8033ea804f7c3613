// NumPy's element types, as *.npy files and pickles name them.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "framework/io/formats/listing_builder.h"
#include "platform/internal.h"

namespace paddle_lite::io {

class NumpyType {
 public:
  // Such as "<f4": a byte order, a kind and a size. Whatever else it is given is a type that we
  // lack.
  explicit NumpyType(std::string_view code = {});

  bool holds_objects() const { return kind_ == 'O'; }
  bool holds_text() const { return kind_ == 'U' || kind_ == 'S'; }
  // Of an element.
  std::size_t bytes() const { return bytes_; }

  // Completes an array that has its name and dims. Throws unless it holds text or has a dtype.
  void Describe(ListedTensor& array, bool column_major) const;
  // Of an array that has been described.
  std::size_t BytesOf(const ListedTensor& array) const;

  // An element as metadata, if it is a real number or a string.
  std::optional<std::string> TextOf(std::string element) const;
  // An array of strings becomes metadata: the string itself, or else JSON. `read` gives its bytes.
  void AddText(const ListedTensor& array, FunctionRef<std::string()> read,
               ListingBuilder& listing) const;

 private:
  std::string code_;
  char kind_ = '?';
  std::size_t bytes_ = 0;
  bool big_endian_ = false;
  std::optional<DType> dtype_;
};

}  // namespace paddle_lite::io
