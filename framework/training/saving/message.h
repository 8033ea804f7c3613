// What the ranks of a save tell each other. All run the same code, so it has no version.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "framework/distributed/internal.h"
#include "framework/tensor/shape.h"
#include "platform/internal.h"

namespace paddle_lite::saving {

class MessageWriter {
 public:
  template <typename Number>
  requires std::is_scalar_v<Number>
  void Put(Number value) { bytes_.append(reinterpret_cast<const char*>(&value), sizeof(value)); }
  void Put(const std::string& text) {
    Put(text.size());
    bytes_ += text;
  }
  void Put(const Shape& shape) {
    Put(static_cast<std::uint8_t>(shape.size()));
    for (const std::int64_t value : shape) Put(value);
  }

  std::string Finish() && { return std::move(bytes_); }

 private:
  std::string bytes_;
};

class MessageReader {
 public:
  explicit MessageReader(std::string_view bytes) : rest_(bytes) {}

  bool empty() const { return rest_.empty(); }

  template <typename Number>
  Number Get() {
    Number value = {};
    std::memcpy(&value, Take(sizeof(value)).data(), sizeof(value));
    return value;
  }
  std::string GetText() { return std::string(Take(Get<std::size_t>())); }
  Shape GetShape() {
    Shape shape;
    for (int left = Get<std::uint8_t>(); left > 0; --left) shape.push_back(Get<std::int64_t>());
    return shape;
  }

 private:
  std::string_view Take(std::size_t bytes) {
    if (bytes > rest_.size()) {
      Fail(ErrorCode::kInvalidArgument, "The ranks of a save must run one release of paddle_lite.");
    }
    const std::string_view taken = rest_.substr(0, bytes);
    rest_.remove_prefix(bytes);
    return taken;
  }

  std::string_view rest_;
};

// distributed::ExchangeBytes, where no group stands for this process alone.
inline std::vector<std::string> Exchange(const std::optional<ProcessGroup>& group,
                                         FunctionRef<std::string()> step) {
  if (!group) return {step()};
  return distributed::ExchangeBytes(*group, distributed::Operation::kSaveState, step);
}

}  // namespace paddle_lite::saving
