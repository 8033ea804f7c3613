#include "tools/commands/launch/relay.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "platform/internal.h"

namespace paddle_lite::tools {
namespace {

// A longer line is broken, so that output without line ends cannot use up the memory.
constexpr std::size_t kLongestLine = 16 * kMiB;

}  // namespace

Relay::Relay(std::vector<Source> sources)
    : sources_(std::move(sources)), timer_(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC)) {
  if (!timer_.is_open()) FailWithErrno(errno, "Cannot make a timer");
  thread_ = std::thread([this] { Run(); });
}

Relay::~Relay() {
  if (thread_.joinable()) Finish({});
}

int Relay::Finish(std::chrono::milliseconds timeout) {
  // A time of zero would disarm it.
  const itimerspec when = {{}, {timeout.count() / 1000, timeout.count() % 1000 * 1000000 + 1}};
  timerfd_settime(timer_.get(), 0, &when, nullptr);
  thread_.join();
  return error_;
}

void Relay::Run() {
  const auto is_open = [](const Source& source) { return source.pipe.is_open(); };
  std::vector<pollfd> watched;
  while (std::any_of(sources_.begin(), sources_.end(), is_open)) {
    watched.clear();
    for (const Source& source : sources_) watched.push_back({source.pipe.get(), POLLIN, 0});
    watched.push_back({timer_.get(), POLLIN, 0});
    if (poll(watched.data(), watched.size(), -1) < 0) continue;
    if (watched.back().revents != 0) break;
    for (std::size_t i = 0; i < sources_.size(); ++i) {
      if (watched[i].revents != 0) Pump(sources_[i]);
    }
  }
  for (Source& source : sources_) {
    int held = 0;
    if (is_open(source)) ioctl(source.pipe.get(), FIONREAD, &held);
    while (held > 0 && is_open(source)) held -= static_cast<int>(Pump(source));
    EndLine(source);
  }
}

std::size_t Relay::Pump(Source& source) {
  char buffer[1 << 16];
  const ssize_t count = read(source.pipe.get(), buffer, sizeof(buffer));
  if (count < 0 && errno == EINTR) return 0;
  if (count <= 0) {
    EndLine(source);
    source.pipe = Descriptor();
    return 0;
  }
  std::string_view rest(buffer, count);
  std::string lines;
  for (std::size_t end = 0; (end = rest.find('\n')) != std::string_view::npos;) {
    lines.append(source.label).append(source.unfinished).append(rest.substr(0, end + 1));
    source.unfinished.clear();
    rest.remove_prefix(end + 1);
  }
  source.unfinished += rest;
  Write(source, lines);
  if (source.unfinished.size() > kLongestLine) EndLine(source);
  return count;
}

void Relay::EndLine(Source& source) {
  if (!source.unfinished.empty()) Write(source, source.label + source.unfinished + "\n");
  source.unfinished.clear();
}

void Relay::Write(Source& source, std::string_view text) {
  while (!text.empty()) {
    const ssize_t count = write(source.target, text.data(), text.size());
    if (count >= 0) {
      text.remove_prefix(count);
    } else if (errno == EAGAIN || errno == EINTR) {
      pollfd writable = {source.target, POLLOUT, 0};
      poll(&writable, 1, -1);
    } else {
      error_ = errno;
      source.pipe = Descriptor();  // The rank's next write then fails too.
      return;
    }
  }
}

}  // namespace paddle_lite::tools
