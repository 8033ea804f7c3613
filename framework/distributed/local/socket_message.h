// Passing bytes and a file descriptor over a Unix socket. Neither call waits.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "platform/internal.h"

namespace paddle_lite::distributed {

// 4 KiB, and two bytes that say what they are.
inline constexpr std::size_t kLongestMessage = 4096 + 2;

struct SocketMessage {
  std::string bytes = {};
  Descriptor file = Descriptor();

  // The value that the sender gave to BytesOf.
  template <typename T>
  T As() const {
    T value;
    bytes.copy(reinterpret_cast<char*>(&value), sizeof(T));
    return value;
  }
};

// `value` is trivially copyable.
template <typename T>
std::string_view BytesOf(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof(T)};
}

// Returns 0 or an errno.
int SendNow(const Descriptor& connection, std::string& message, int file = -1);

// Its bytes are empty if the other end has closed.
SocketMessage ReceiveNow(const Descriptor& connection);

}  // namespace paddle_lite::distributed
