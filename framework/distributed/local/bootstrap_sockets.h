#pragma once

#include <chrono>
#include <string>
#include <string_view>
#include <vector>

#include "framework/distributed/local/socket_message.h"
#include "platform/error.h"
#include "platform/internal.h"

namespace paddle_lite::distributed {

// Unix sockets from each rank to rank 0, for the little that has to be said before there is shared
// memory. The address is abstract, so nothing is left behind, and only this user's processes pass.
class BootstrapSockets {
 public:
  // In both, `watch` is called now and then while waiting, and may throw.
  BootstrapSockets(const std::string& key, int rank, const std::vector<int>& names,
                   std::chrono::milliseconds timeout, FunctionRef<void()> watch);

  std::vector<SocketMessage> Exchange(std::string_view bytes, int file, FunctionRef<void()> watch);

  // The abstract socket's name, without its leading zero byte.
  static std::string AddressOf(const std::string& key);

 private:
  void Gather(const std::string& key, FunctionRef<void()> watch);
  void Join(const std::string& key, FunctionRef<void()> watch);
  void Send(int to, std::string message, int file, WaitTimer& timer, FunctionRef<void()> watch);
  SocketMessage Receive(int from, WaitTimer& timer, std::chrono::milliseconds timeout,
                        FunctionRef<void()> watch);
  // Tells the ranks that are connected, and throws.
  [[noreturn]] void Abandon(ErrorCode code, const std::string& message);
  void AbandonIfInterrupted();

  const int rank_;
  const std::vector<int> names_;
  const std::chrono::milliseconds timeout_;
  std::vector<Descriptor> sockets_;  // By the other end's rank.
};

}  // namespace paddle_lite::distributed
