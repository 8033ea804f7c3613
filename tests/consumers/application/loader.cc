// Closes a plugin while a thread that used it lives on, twice. Usage: loader PLUGIN
#include <dlfcn.h>

#include <latch>
#include <thread>

#include "require.h"

int main(int, char** argv) {
  for (int round = 0; round < 2; ++round) {
    void* plugin = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
    Require(plugin != nullptr, dlerror());
    const auto use_library = reinterpret_cast<bool (*)()>(dlsym(plugin, "UseLibrary"));
    std::latch used(1);
    std::latch closed(1);
    std::thread thread([&] {
      Require(use_library(), "the plugin's copy arrives");
      used.count_down();
      closed.wait();
    });
    used.wait();
    Require(dlclose(plugin) == 0, "the plugin closes");
    closed.count_down();
    thread.join();
  }
}
