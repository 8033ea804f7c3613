// Only CUDA builds include this.
#pragma once

namespace paddle_lite::cuda {

// Lets `device` reach the memory of `peer`, without which a copy between them goes through the
// host. Returns false where the hardware cannot, and asks CUDA only once for a pair.
bool EnablePeerAccess(int device, int peer);

}  // namespace paddle_lite::cuda
