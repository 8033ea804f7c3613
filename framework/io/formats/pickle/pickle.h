// A Python pickle, parsed as data. Nothing is imported or called: a call that it asks for becomes a
// value that says so. Long strings and bytes stay in the file.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <memory_resource>
#include <string>
#include <string_view>
#include <vector>

#include "framework/io/formats/cursor.h"

namespace paddle_lite::io {

// A PyTorch tensor takes about 10 values and 32 opcodes.
inline constexpr std::size_t kMaxPickleValues = 5'000'000;
inline constexpr std::size_t kMaxPickleOpcodes = 20'000'000;

struct PickleValue {
  enum class Kind : std::uint8_t {
    kNone,
    kBool,       // `number`
    kInt,        // `number`
    kLongInt,    // One past 64 bits. Its text is decimal.
    kFloat,      // `number` has a double's bits.
    kText,       // `size` bytes of UTF-8, at offset `number` of the file.
    kBytes,      // The same, of any bytes.
    kOldString,  // Python 2's, which is either.
    kTuple,
    kList,
    kSet,
    kDict,          // `items` are a key, its value, the next key and so on.
    kGlobal,        // Its text is "module.name".
    kObject,        // The result of a call at offset `number`. The accessors below name its items.
    kPersistentId,  // Its one item stands for something that is kept outside the pickle.
  };

  const PickleValue& callable() const { return *items[0]; }
  const PickleValue& arguments() const { return *items[1]; }  // A tuple.
  // These are kNone unless the pickle has set them.
  const PickleValue& state() const { return *items[2]; }
  const PickleValue& list_items() const { return *items[3]; }
  const PickleValue& dict_items() const { return *items[4]; }

  // The text of a global, a long integer or a short string. Else empty.
  std::string_view short_text() const {
    return text == nullptr ? std::string_view() : std::string_view(text, size);
  }
  bool is_string() const { return kind == Kind::kText || kind == Kind::kOldString; }
  bool is_sequence() const { return kind == Kind::kTuple || kind == Kind::kList; }
  // "module.name" of what an object is the result of calling. Else empty.
  std::string_view called() const {
    const bool known = kind == Kind::kObject && callable().kind == Kind::kGlobal;
    return known ? callable().short_text() : std::string_view();
  }
  // A dict's value for a short string. Null if it has none, or is no dict.
  const PickleValue* Find(std::string_view key) const;

  Kind kind = Kind::kNone;
  std::int64_t number = 0;
  std::size_t size = 0;
  const char* text = nullptr;
  std::vector<PickleValue*> items = {};
};

// Values may be shared, and may contain themselves.
class Pickle {
 public:
  // Parses from the cursor's position, and leaves it after the pickle. `copy` is the cursor's file
  // if that is an unpacked copy.
  explicit Pickle(FileCursor& cursor, std::shared_ptr<const InputFile> copy = nullptr);

  const PickleValue& root() const { return *root_; }
  const std::deque<PickleValue>& values() const { return values_; }
  const InputFile& file() const { return file_; }
  const std::shared_ptr<const InputFile>& copy() const { return copy_; }

  // All of a string or of bytes.
  std::string TextOf(const PickleValue& value) const;

 private:
  class Parser;

  const InputFile& file_;
  std::shared_ptr<const InputFile> copy_;
  std::deque<PickleValue> values_;
  std::pmr::monotonic_buffer_resource texts_;
  const PickleValue* root_ = nullptr;
};

// Whether a file that starts so is a pickle of protocol 2 or later.
bool StartsAsPickle(std::string_view start);

// Throws if the file goes on after its last pickle, since more tensors may lie there.
void RefuseTrailingBytes(const FileCursor& cursor);

}  // namespace paddle_lite::io
