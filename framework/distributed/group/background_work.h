#pragma once

namespace paddle_lite::distributed {

// Stands for work on a thread of the library's, which other ranks may depend on. While it exists,
// an ordinary exit waits, and so does MPI_Finalize.
class BackgroundWork {
 public:
  explicit BackgroundWork(bool uses_device);
  BackgroundWork(const BackgroundWork&) = delete;
  BackgroundWork& operator=(const BackgroundWork&) = delete;
  ~BackgroundWork();

  // A forked child has none of its parent's.
  static void WaitForAll();
};

}  // namespace paddle_lite::distributed
