#ifndef PADDLE_LITE_TESTS_CUDA_SIM_PTX_PROGRAM_H_
#define PADDLE_LITE_TESTS_CUDA_SIM_PTX_PROGRAM_H_

#include <driver_types.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

// A kernel decoded from PTX, in the form that the interpreter runs.
namespace cuda_sim::ptx {

// Thrown for PTX that the simulator does not implement.
struct Unsupported {
  std::string what;
};

// Thrown when running work does what would fail on a GPU, or succeed only by luck.
struct Trap {
  cudaError_t error;
  std::string what;
};

inline constexpr int kWarpSize = 32;
using Mask = std::uint32_t;  // A bit for each lane of a warp.
inline constexpr Mask kAllLanes = ~Mask{0};

// One register of each thread of a warp. A reader takes only the low bytes that its type has.
using Register = std::array<std::uint64_t, kWarpSize>;

// Names a register. Constants and special registers are registers too, so an operand is a Slot.
using Slot = std::uint32_t;
// The first slots. Each of the vectors has three: x, y and z.
enum : Slot { kTid = 0, kNtid = 3, kCtaid = 6, kNctaid = 9, kLaneid = 12, kSink, kFixedSlots };

enum class Space : std::uint8_t { kGeneric, kGlobal, kShared, kParameter };

// Where these spaces lie among generic addresses. No real pointer has these bits.
inline constexpr std::uint64_t kSharedWindow = std::uint64_t{1} << 61;
inline constexpr std::uint64_t kParameterWindow = std::uint64_t{1} << 62;

// Of a load or a store. Any but kWeak is at the system's scope.
enum class Order : std::uint8_t { kWeak, kRelaxed, kAcquire, kRelease };

// Of each word that multimem.ld_reduce adds up.
enum class SumType : std::uint8_t { kF32, kF16x2, kBf16x2 };

enum class Shuffle : std::uint8_t { kUp, kDown, kButterfly, kIndex };

// Sets the register operands[0] from those that follow it, in the given lanes.
using Compute = void (*)(Register* registers, const Slot* operands, Mask lanes);

struct Instruction {
  enum Kind : std::uint8_t {
    kCompute,
    kLoad,
    kStore,
    kBranch,
    kBarrier,
    kShuffle,
    kExit,
    kSleep,
    kClock,
    // From here on, multicast.
    kLoadFromAll,  // multimem.ld_reduce
    kStoreToAll,   // multimem.st
    kAliasFence,
    kNothing
  };

  Kind kind = kCompute;
  bool guarded = false;
  bool guard_negated = false;
  Slot guard = 0;
  // The values of a load or a store. A shuffle has its two results and then its four inputs.
  std::array<Slot, 6> operands{};
  Compute compute = nullptr;
  std::uint32_t target = 0;  // Of a branch.
  Shuffle shuffle = Shuffle::kUp;

  // A load or a store moves `count` values of `width` bytes at `address` + `offset`.
  Space space = Space::kGeneric;
  Order order = Order::kWeak;
  std::uint8_t count = 1;
  std::uint8_t width = 0;
  bool sign_extends = false;
  SumType sum_type = SumType::kF32;
  Slot address = 0;
  std::int64_t offset = 0;
};

struct Program {
  struct Parameter {
    std::size_t offset;
    std::size_t size;
  };

  std::vector<Instruction> code;
  std::vector<std::string> opcodes;  // Of each instruction, for messages.
  Slot slots = kFixedSlots;
  std::vector<std::pair<Slot, std::uint64_t>> constants;
  std::vector<Parameter> parameters;
  std::size_t parameter_bytes = 0;
  std::size_t shared_bytes = 0;
  std::uint64_t max_threads = 1024;  // In a block.
  int architecture = 0;              // That the PTX was made for, such as 90.
  bool takes_turns = false;          // It sleeps, or has an access that is not weak.
};

}  // namespace cuda_sim::ptx

#endif  // PADDLE_LITE_TESTS_CUDA_SIM_PTX_PROGRAM_H_
