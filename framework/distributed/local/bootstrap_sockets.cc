#include "framework/distributed/local/bootstrap_sockets.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <thread>

#include "framework/distributed/local/interrupt.h"
#include "platform/internal.h"

namespace paddle_lite::distributed {
namespace {

using std::chrono::milliseconds;

// A message starts with kPayload, or with kFailure and an ErrorCode.
constexpr char kPayload = 'P';
constexpr char kFailure = 'F';

constexpr std::string_view kWhyMissing =
    " The ranks of a machine must be one user's and share network and PID namespaces, and a "
    "subgroup's must pass the same list. A job on several machines needs LOCAL_WORLD_SIZE and "
    "paddle_lite::mpi.";

struct SocketAddress {
  explicit SocketAddress(const std::string& name)
      : size(static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + name.size())) {
    name.copy(address.sun_path + 1, sizeof(address.sun_path) - 1);
  }
  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&address); }

  sockaddr_un address = {.sun_family = AF_UNIX};
  socklen_t size;
};

Descriptor MakeSocket() {
  Descriptor made(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!made.is_open()) FailWithErrno(errno, "Cannot make a Unix socket to meet the other ranks");
  return made;
}

ucred PeerOf(const Descriptor& connection) {
  ucred peer = {0, static_cast<uid_t>(-1), 0};
  socklen_t size = sizeof(peer);
  getsockopt(connection.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size);
  return peer;
}

bool Readable(const Descriptor& connection, milliseconds wait = WaitTimer::kPollInterval) {
  pollfd entry = {connection.get(), POLLIN, 0};
  return poll(&entry, 1, static_cast<int>(wait.count())) > 0;
}

std::string Failure(ErrorCode code, std::string_view message) {
  const std::string kind = {kFailure, static_cast<char>(code)};
  return StrCat(kind, message.substr(0, kLongestMessage - kind.size()));
}

}  // namespace

std::string BootstrapSockets::AddressOf(const std::string& key) {
  // Two FNV-1a hashes, from either end. The number before them is the version of the messages.
  std::array<std::uint64_t, 2> hash = {0xCBF29CE484222325, 0xCBF29CE484222325};
  for (std::size_t i = 0; i < key.size(); ++i) {
    hash[0] = (hash[0] ^ static_cast<unsigned char>(key[i])) * 0x100000001B3;
    hash[1] = (hash[1] ^ static_cast<unsigned char>(key[key.size() - 1 - i])) * 0x100000001B3;
  }
  return StrCat("paddle_lite.2.", geteuid(), ".", hash[0], ".", hash[1]);
}

BootstrapSockets::BootstrapSockets(const std::string& key, int rank, const std::vector<int>& names,
                                   std::chrono::milliseconds timeout, FunctionRef<void()> watch)
    : rank_(rank), names_(names), timeout_(timeout), sockets_(names.size()) {
  if (names.size() == 1) return;
  if (rank == 0) {
    Gather(key, watch);
  } else {
    Join(key, watch);
  }
}

void BootstrapSockets::Gather(const std::string& key, FunctionRef<void()> watch) {
  WaitTimer timer;
  const Descriptor listener = MakeSocket();
  const SocketAddress address(AddressOf(key));
  if (bind(listener.get(), address.get(), address.size) != 0 ||
      listen(listener.get(), SOMAXCONN) != 0) {
    if (errno != EADDRINUSE) FailWithErrno(errno, "Cannot listen for the other ranks");
    Fail(ErrorCode::kAlreadyExists, "Another process is already rank ", names_[0],
         " of this job. Two jobs on one machine need different values of MASTER_PORT.");
  }
  for (std::size_t joined = 1; joined < names_.size();) {
    for (std::size_t rank = 1; rank < names_.size(); ++rank) {
      if (!sockets_[rank].is_open() || !Readable(sockets_[rank], milliseconds(0))) continue;
      Abandon(ErrorCode::kUnavailable,
              StrCat("Rank ", names_[rank], " left while the group was forming."));
    }
    if (timer.Reached(timeout_)) {
      std::string missing;
      for (std::size_t rank = 1; rank < names_.size(); ++rank) {
        if (!sockets_[rank].is_open()) missing += StrCat(missing.empty() ? "" : ", ", names_[rank]);
      }
      Abandon(ErrorCode::kExecutionTimeout,
              StrCat("Rank ", missing, " did not join the group within ", timeout_.count(), " ms.",
                     kWhyMissing));
    }
    if (!Readable(listener)) {
      AbandonIfInterrupted();
      try {
        watch();
      } catch (const Error& error) {
        Abandon(error.code(), error.what());
      }
      continue;
    }
    Descriptor connection(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (!connection.is_open() && (errno == EMFILE || errno == ENFILE))
      FailWithErrno(errno, "Cannot accept another rank");
    if (PeerOf(connection).uid != geteuid()) continue;
    while (!Readable(connection) && !timer.Reached(timeout_)) AbandonIfInterrupted();
    const std::string hello = ReceiveNow(connection).bytes;
    if (hello.empty()) continue;
    const std::vector<std::string_view> fields = Split(hello, '/');
    const std::size_t rank = ParseNumber<std::size_t>(fields.front()).value_or(0);
    std::string problem;
    if (fields.back() != StrCat(names_.size()) || rank == 0 || rank >= names_.size()) {
      problem = StrCat("Rank ", names_[0], " expects ", names_.size(),
                       " ranks on this machine, but one says it is ", Quote(hello), ".");
    } else if (sockets_[rank].is_open()) {
      problem = StrCat("Two processes say that they are rank ", names_[rank], ".");
    } else if (PeerOf(connection).pid == 0) {
      problem = StrCat("Rank ", names_[rank],
                       " is in another PID namespace, so its end could not be noticed.");
    }
    if (!problem.empty()) {
      sockets_.push_back(std::move(connection));
      Abandon(ErrorCode::kInvalidArgument, problem);
    }
    sockets_[rank] = std::move(connection);
    ++joined;
  }
  for (std::size_t rank = 1; rank < names_.size(); ++rank) {
    Send(static_cast<int>(rank), {kPayload}, -1, timer, [] {});
  }
}

void BootstrapSockets::Join(const std::string& key, FunctionRef<void()> watch) {
  WaitTimer timer;
  const SocketAddress address(AddressOf(key));
  for (auto pause = std::chrono::microseconds(100);;
       pause = std::min<std::chrono::microseconds>(2 * pause, std::chrono::milliseconds(10))) {
    sockets_[0] = MakeSocket();
    if (connect(sockets_[0].get(), address.get(), address.size) == 0) break;
    if (timer.Reached(timeout_)) {
      Fail(ErrorCode::kExecutionTimeout, "Rank ", names_[0], " did not start the group within ",
           timeout_.count(), " ms.", kWhyMissing);
    }
    AbandonIfInterrupted();
    watch();
    std::this_thread::sleep_for(pause);
  }
  if (const uid_t user = PeerOf(sockets_[0]).uid; user != geteuid()) {
    Fail(ErrorCode::kPreconditionNotMet, "A process of user ", user, " poses as rank ", names_[0],
         " of this job.");
  }
  Send(0, StrCat(rank_, "/", names_.size()), -1, timer, watch);
  // Rank 0 knows who is missing, so give it time to say.
  constexpr milliseconds kTimeToHear(1000);
  WaitTimer since_joining;
  Receive(0, since_joining, std::min(timeout_, milliseconds::max() - kTimeToHear) + kTimeToHear,
          [] {});
}

std::vector<SocketMessage> BootstrapSockets::Exchange(std::string_view bytes, int file,
                                                      FunctionRef<void()> watch) {
  WaitTimer timer;
  const auto size = static_cast<int>(names_.size());
  std::vector<SocketMessage> all(size);
  if (rank_ != 0) {
    Send(0, kPayload + std::string(bytes), file, timer, watch);
    for (SocketMessage& message : all) message = Receive(0, timer, timeout_, watch);
    return all;
  }
  all[0].bytes = bytes;
  for (int from = 1; from < size; ++from) all[from] = Receive(from, timer, timeout_, watch);
  for (int to = 1; to < size; ++to) {
    for (int from = 0; from < size; ++from) {
      // A rank that has all its messages may end, which `watch` would take for a failure.
      Send(to, kPayload + all[from].bytes, from == 0 ? file : all[from].file.get(), timer, [] {});
    }
  }
  if (file >= 0) all[0].file = Descriptor(fcntl(file, F_DUPFD_CLOEXEC, 0));
  return all;
}

void BootstrapSockets::Send(int to, std::string message, int file, WaitTimer& timer,
                            FunctionRef<void()> watch) {
  while (true) {
    const int error = SendNow(sockets_[to], message, file);
    // That the other end has closed shows at the next receive.
    if (error == 0 || error == EPIPE || error == ECONNRESET) return;
    // All of a user's files on their way count against `ulimit -n`, until they are received.
    if (error != ETOOMANYREFS && error != EAGAIN && error != EINTR) {
      FailWithErrno(error, "Cannot send to another rank");
    }
    AbandonIfInterrupted();
    watch();
    if (timer.Reached(timeout_)) {
      Abandon(ErrorCode::kExecutionTimeout,
              StrCat("Timed out after ", timeout_.count(), " ms sending shared memory to rank ",
                     names_[to], error == ETOOMANYREFS ? ". Raise `ulimit -n`." : "."));
    }
    std::this_thread::sleep_for(milliseconds(1));
  }
}

SocketMessage BootstrapSockets::Receive(int from, WaitTimer& timer, milliseconds timeout,
                                        FunctionRef<void()> watch) {
  while (!Readable(sockets_[from])) {
    AbandonIfInterrupted();
    watch();
    if (!timer.Reached(timeout)) continue;
    Abandon(ErrorCode::kExecutionTimeout,
            StrCat("Timed out after ", timeout_.count(), " ms waiting for rank ", names_[from],
                   " to set up shared memory."));
  }
  SocketMessage message = ReceiveNow(sockets_[from]);
  if (message.bytes.empty()) {
    Abandon(ErrorCode::kUnavailable,
            StrCat("Rank ", names_[from], " ended while shared memory was being set up."));
  }
  if (message.bytes[0] == kFailure)
    Abandon(static_cast<ErrorCode>(message.bytes[1]), message.bytes.substr(2));
  message.bytes.erase(0, 1);
  return message;
}

void BootstrapSockets::AbandonIfInterrupted() {
  if (!Interrupted()) return;
  Abandon(ErrorCode::kUnavailable,
          StrCat("Rank ", names_[rank_], " was interrupted while waiting for the other ranks."));
}

void BootstrapSockets::Abandon(ErrorCode code, const std::string& message) {
  std::string failure = Failure(code, message);
  for (const Descriptor& connection : sockets_) {
    if (connection.is_open()) SendNow(connection, failure);
  }
  throw Error(code, message);
}

}  // namespace paddle_lite::distributed
