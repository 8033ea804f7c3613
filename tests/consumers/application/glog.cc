// Usage: glog before|after|never, which says when the application initialises glog.
#include <glog/logging.h>
#include <paddle_lite/paddle_lite.h>

#include <csignal>
#include <string_view>
#include <vector>

#include "require.h"

namespace pl = paddle_lite;

namespace {

struct PoolEvents : google::LogSink {
  using google::LogSink::send;
  void send(google::LogSeverity severity, const char*, const char*, int,
            const google::LogMessageTime&, const char* message, std::size_t size) override {
    count += severity == google::GLOG_INFO &&
             std::string_view(message, size).starts_with("paddle_lite: pinned");
  }
  int count = 0;
};

std::vector<void (*)(int)> Handlers() {
  std::vector<void (*)(int)> handlers;
  for (int signal = 1; signal < NSIG; ++signal) {
    struct sigaction action = {};
    sigaction(signal, nullptr, &action);
    handlers.push_back(action.sa_handler);
  }
  return handlers;
}

// The copy is large enough to start the library's threads.
void UseLibrary() {
  pl::Empty({4 << 20}, pl::DType::kFloat32, pl::CPUPlace()).To(pl::CUDAPinnedPlace());
  pl::memory::Release(pl::CUDAPinnedPlace());
}

}  // namespace

int main(int, char** argv) {
  const std::string_view when = argv[1];
  for (const auto handler : Handlers()) {
    Require(handler == SIG_DFL || handler == SIG_IGN, "no handler is installed before main");
  }
  for (const int signal : {SIGBUS, SIGINT, SIGSEGV, SIGTERM}) {
    std::signal(signal, [](int) { std::_Exit(3); });
  }
  const auto handlers = Handlers();
  FLAGS_logtostderr = true;
  PoolEvents events;
  google::AddLogSink(&events);

  if (when == "before") google::InitGoogleLogging(argv[0]);
  UseLibrary();
  Require(events.count == 0, "pool events are silent at --v=0");
  Require(google::IsGoogleLoggingInitialized() == (when == "before"),
          "glog is left to the application");

  if (when == "after") google::InitGoogleLogging(argv[0]);
  FLAGS_v = 1;
  UseLibrary();
  Require(events.count > 0, "pool events reach VLOG(1)");
  Require(Handlers() == handlers, "the application's signal handlers are unchanged");
  google::RemoveLogSink(&events);
}
