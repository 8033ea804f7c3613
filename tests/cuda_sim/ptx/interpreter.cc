// Every thread has its own program counter, so it can stop and resume anywhere. For speed, the
// threads of a warp that are at the same instruction run it together, and those furthest behind go
// first, so that they join up again after a branch.
#include "tests/cuda_sim/ptx/interpreter.h"

#include <algorithm>
#include <bit>
#include <chrono>
#include <cstring>
#include <memory>
#include <span>

#include "tests/cuda_sim/ptx/multimem.h"
#include "tests/cuda_sim/ptx/shared_memory.h"

namespace cuda_sim::ptx {
namespace {

// A warp yields to the others after this many branches.
constexpr int kBranchesPerTurn = 1024;

template <typename Visit>
void ForEachLane(Mask lanes, Visit visit) {
  for (; lanes != 0; lanes &= lanes - 1) visit(std::countr_zero(lanes));
}

std::string Coordinates(const Register* xyz, int lane) {
  return "(" + std::to_string(xyz[0][lane]) + ", " + std::to_string(xyz[1][lane]) + ", " +
         std::to_string(xyz[2][lane]) + ")";
}

struct Warp {
  Mask runnable() const { return live & ~at_barrier & ~at_shuffle; }
  void Jump(Mask lanes, std::uint32_t to) {
    ForEachLane(lanes, [&](int lane) { pcs[lane] = to; });
  }

  Register* registers = nullptr;
  int first_thread = 0;
  Mask present = 0;  // All lanes, unless the block ends in this warp.
  Mask live = 0;     // Those that have not exited.
  Mask at_barrier = 0;
  Mask at_shuffle = 0;
  // Those that have passed an alias fence, and those that have stored to a multicast address since.
  Mask fenced = 0;
  Mask needs_fence = 0;
  std::array<std::uint32_t, kWarpSize> pcs{};
};

class Block {
 public:
  Block(const Program& program, dim3 grid, dim3 shape, std::span<const std::byte> parameters,
        DeviceView& memory)
      : program_(program), parameters_(parameters), memory_(memory), shared_(program.shared_bytes) {
    const int threads = static_cast<int>(shape.x * shape.y * shape.z);
    warps_.resize((threads + kWarpSize - 1) / kWarpSize);
    // Kept between launches, most of which would take less time than clearing it.
    static auto& kept = *new std::vector<Register>;
    std::vector<Register>& file = program.takes_turns ? own_registers_ : kept;
    file.resize(std::max(file.size(), warps_.size() * program.slots));

    for (std::size_t i = 0; i < warps_.size(); ++i) {
      Warp& warp = warps_[i];
      warp.registers = &file[i * program.slots];
      warp.first_thread = static_cast<int>(i) * kWarpSize;
      warp.present = kAllLanes >> std::max(0, warp.first_thread + kWarpSize - threads);
      for (const auto& [slot, value] : program.constants) warp.registers[slot].fill(value);
      SetVector(warp, kNtid, shape);
      SetVector(warp, kNctaid, grid);
      for (unsigned lane = 0; lane < kWarpSize; ++lane) {
        const unsigned thread = warp.first_thread + lane;
        warp.registers[kTid][lane] = thread % shape.x;
        warp.registers[kTid + 1][lane] = thread / shape.x % shape.y;
        warp.registers[kTid + 2][lane] = thread / shape.x / shape.y;
        warp.registers[kLaneid][lane] = lane;
      }
    }
  }

  void Start(dim3 index) {
    shared_.StartBlock();
    for (Warp& warp : warps_) {
      SetVector(warp, kCtaid, index);
      warp.live = warp.present;
      warp.fenced = 0;
      warp.pcs.fill(0);
    }
  }

  // Returns true at the block's end, and false if a thread has slept.
  bool Run() try {
    slept_ = false;
    do {
      while (std::ranges::any_of(warps_, &Warp::runnable)) {
        if (slept_) return false;
        for (Warp& warp : warps_) TakeTurn(warp);
      }
    } while (PassBarrier());
    return true;
  } catch (Trap& trap) {
    trap.what = "thread " + Coordinates(warp_->registers + kTid, lane_) + " of block " +
                Coordinates(warp_->registers + kCtaid, 0) + ", at " + program_.opcodes[pc_] + ", " +
                trap.what;
    throw;
  }

 private:
  static void SetVector(Warp& warp, Slot first, dim3 value) {
    warp.registers[first].fill(value.x);
    warp.registers[first + 1].fill(value.y);
    warp.registers[first + 2].fill(value.z);
  }

  // No thread can run. Releases those at the barrier, or returns false if all have exited.
  bool PassBarrier() {
    const Instruction* barrier = nullptr;
    for (Warp& warp : warps_) {
      warp_ = &warp;
      ForEachLane(warp.live, [&](int lane) {
        lane_ = lane;
        pc_ = warp.pcs[lane]++;
        if (barrier == nullptr) barrier = &program_.code[pc_];
        if (barrier != &program_.code[pc_] || barrier->kind != Instruction::kBarrier) {
          throw Trap{cudaErrorLaunchFailure, "waits for threads that are waiting elsewhere"};
        }
      });
      warp.at_barrier = 0;
    }
    shared_.Barrier();
    return barrier != nullptr;
  }

  void TakeTurn(Warp& warp) {
    warp_ = &warp;
    for (branches_ = 0; warp.runnable() != 0 && branches_ < kBranchesPerTurn;) {
      pc_ = UINT32_MAX;
      ForEachLane(warp.runnable(), [&](int lane) { pc_ = std::min(pc_, warp.pcs[lane]); });
      Mask group = 0;
      std::uint32_t next = UINT32_MAX;
      ForEachLane(warp.runnable(), [&](int lane) {
        if (warp.pcs[lane] == pc_) {
          group |= 1U << lane;
        } else {
          next = std::min(next, warp.pcs[lane]);
        }
      });
      RunGroup(warp, group, next);
    }
  }

  // Runs `group` from pc_ until it splits, waits, yields or catches up with threads at `next`.
  void RunGroup(Warp& warp, Mask group, std::uint32_t next) {
    while (pc_ < next && branches_ < kBranchesPerTurn) {
      const Instruction& instruction = program_.code[pc_];
      const Mask lanes = instruction.guarded ? group & Guard(warp, instruction) : group;
      if (lanes == 0) {
        ++pc_;
      } else if (instruction.kind == Instruction::kCompute) {
        instruction.compute(warp.registers, instruction.operands.data(), lanes);
        ++pc_;
      } else if (instruction.kind == Instruction::kLoad ||
                 instruction.kind == Instruction::kStore) {
        Transfer(instruction, lanes);
        ++pc_;
      } else if (instruction.kind >= Instruction::kLoadFromAll) {
        RunMulticast(instruction, lanes);
        ++pc_;
      } else if (instruction.kind == Instruction::kSleep) {
        slept_ = true;
        branches_ = kBranchesPerTurn;
        ++pc_;
      } else if (instruction.kind == Instruction::kClock) {
        const std::chrono::nanoseconds now = std::chrono::steady_clock::now().time_since_epoch();
        ForEachLane(lanes,
                    [&](int lane) { warp.registers[instruction.operands[0]][lane] = now.count(); });
        ++pc_;
      } else if (instruction.kind == Instruction::kBranch && lanes == group) {
        ++branches_;
        pc_ = instruction.target;
      } else {
        warp.Jump(group & ~lanes, pc_ + 1);
        warp.Jump(lanes, instruction.kind == Instruction::kBranch ? instruction.target : pc_);
        if (instruction.kind == Instruction::kBarrier) warp.at_barrier |= lanes;
        if (instruction.kind == Instruction::kShuffle) warp.at_shuffle |= lanes;
        if (instruction.kind == Instruction::kExit) Exit(warp, lanes);
        return PassShuffles(warp);
      }
    }
    warp.Jump(group, pc_);
  }

  void Exit(Warp& warp, Mask lanes) {
    if ((warp.needs_fence & lanes) != 0) {
      lane_ = std::countr_zero(warp.needs_fence & lanes);
      throw Trap{cudaErrorLaunchFailure, "ends with no fence.proxy.alias after its multimem.st"};
    }
    warp.live &= ~lanes;
  }

  // A multicast address and a device's own are aliases, whose uses only that fence orders.
  void RunMulticast(const Instruction& instruction, Mask lanes) {
    if (instruction.kind == Instruction::kNothing) return;
    if (instruction.kind == Instruction::kAliasFence) {
      warp_->fenced |= lanes;
      warp_->needs_fence &= ~lanes;
      return;
    }
    const bool writes = instruction.kind == Instruction::kStoreToAll;
    if (writes) warp_->needs_fence |= lanes;
    ForEachLane(lanes, [&](int lane) {
      lane_ = lane;
      if ((warp_->fenced >> lane & 1) == 0) {
        throw Trap{cudaErrorLaunchFailure, "has no fence.proxy.alias before it"};
      }
      std::uint64_t address = warp_->registers[instruction.address][lane] + instruction.offset;
      CheckAlignment(address, instruction.count * sizeof(std::uint32_t), writes);
      for (int i = 0; i < instruction.count; ++i, address += sizeof(std::uint32_t)) {
        std::uint64_t& value = warp_->registers[instruction.operands[i]][lane];
        if (writes) {
          memory_.StoreToAll(address, static_cast<std::uint32_t>(value));
        } else {
          value = SumOfWords(memory_.LoadFromAll(address), instruction.sum_type);
        }
      }
    });
  }

  static Mask Guard(const Warp& warp, const Instruction& instruction) {
    const Register& predicate = warp.registers[instruction.guard];
    Mask set = 0;
    for (int lane = 0; lane < kWarpSize; ++lane) set |= (predicate[lane] & 1) << lane;
    return instruction.guard_negated ? ~set : set;
  }

  // Completes each shuffle at which all the live threads of its mask have arrived.
  void PassShuffles(Warp& warp) {
    for (Mask left = warp.at_shuffle; left != 0;) {
      lane_ = std::countr_zero(left);
      pc_ = warp.pcs[lane_];
      const Instruction& instruction = program_.code[pc_];
      const Register& masks = warp.registers[instruction.operands[5]];
      const auto mask = static_cast<Mask>(masks[lane_]);
      if ((mask & ~warp.present) != 0 || (mask >> lane_ & 1) == 0) {
        throw Trap{cudaErrorLaunchFailure,
                   "has a mask that leaves it out, or names lanes that its warp does not have"};
      }
      Mask arrived = 0;
      ForEachLane(left & mask, [&](int lane) {
        if (warp.pcs[lane] == pc_ && static_cast<Mask>(masks[lane]) == mask) arrived |= 1U << lane;
      });
      left &= ~arrived;
      if (arrived != (mask & warp.live)) continue;
      Exchange(instruction, arrived);
      warp.at_shuffle &= ~arrived;
      warp.Jump(arrived, pc_ + 1);
    }
  }

  void Exchange(const Instruction& instruction, Mask lanes) {
    const auto operand = [&](int i) -> Register& {
      return warp_->registers[instruction.operands[i]];
    };
    const Register values = operand(2);
    ForEachLane(lanes, [&](int lane) {
      const int distance = static_cast<int>(operand(3)[lane] & 31);
      const int segment = static_cast<int>(operand(4)[lane] >> 8 & 31);
      const int limit = (lane & segment) | static_cast<int>(operand(4)[lane] & 31 & ~segment);
      int source = (lane & segment) | (distance & ~segment);
      if (instruction.shuffle == Shuffle::kUp) source = lane - distance;
      if (instruction.shuffle == Shuffle::kDown) source = lane + distance;
      if (instruction.shuffle == Shuffle::kButterfly) source = lane ^ distance;
      const bool in_range = instruction.shuffle == Shuffle::kUp ? source >= limit : source <= limit;
      if (!in_range) source = lane;
      lane_ = lane;
      if ((lanes >> source & 1) == 0) {
        throw Trap{cudaErrorLaunchFailure,
                   "reads lane " + std::to_string(source) + ", which takes no part"};
      }
      operand(0)[lane] = values[source];
      operand(1)[lane] = in_range ? 1 : 0;
    });
  }

  void Transfer(const Instruction& instruction, Mask lanes) {
    if (instruction.order != Order::kWeak) return TransferStrong(instruction, lanes);
    if (instruction.width == 1) return Transfer<std::uint8_t>(instruction, lanes);
    if (instruction.width == 2) return Transfer<std::uint16_t>(instruction, lanes);
    if (instruction.width == 4) return Transfer<std::uint32_t>(instruction, lanes);
    Transfer<std::uint64_t>(instruction, lanes);
  }

  template <typename Word>
  void Transfer(const Instruction& instruction, Mask lanes) {
    const bool writes = instruction.kind == Instruction::kStore;
    const std::size_t size = instruction.count * sizeof(Word);
    Register* registers = warp_->registers;
    std::uint64_t last_address = 0;
    std::byte* bytes = nullptr;
    ForEachLane(lanes, [&](int lane) {
      lane_ = lane;
      const std::uint64_t address = registers[instruction.address][lane] + instruction.offset;
      // Parameters and tables are read by all lanes at once, and one check serves them all.
      if (bytes == nullptr || address != last_address || !IsPlainRead(instruction, address)) {
        bytes = Resolve(instruction.space, last_address = address, size, writes);
      }
      for (int i = 0; i < instruction.count; ++i) {
        std::uint64_t& value = registers[instruction.operands[i]][lane];
        auto word = static_cast<Word>(value);
        if (writes) {
          std::memcpy(bytes + i * sizeof(Word), &word, sizeof(Word));
        } else {
          std::memcpy(&word, bytes + i * sizeof(Word), sizeof(Word));
          const std::uint64_t sign = std::uint64_t{instruction.sign_extends}
                                     << (8 * sizeof(Word) - 1);
          value = (word ^ sign) - sign;
        }
      }
    });
  }

  void TransferStrong(const Instruction& instruction, Mask lanes) {
    const bool writes = instruction.kind == Instruction::kStore;
    const bool orders = instruction.order != Order::kRelaxed;
    ForEachLane(lanes, [&](int lane) {
      lane_ = lane;
      const std::uint64_t address =
          warp_->registers[instruction.address][lane] + instruction.offset;
      CheckAlignment(address, instruction.width, writes);
      std::uint64_t& value = warp_->registers[instruction.operands[0]][lane];
      if (writes) return memory_.StoreStrong(address, instruction.width, value, orders);
      const std::uint64_t sign = std::uint64_t{instruction.sign_extends}
                                 << (8 * instruction.width - 1);
      value = (memory_.LoadStrong(address, instruction.width, orders) ^ sign) - sign;
    });
  }

  static bool IsPlainRead(const Instruction& instruction, std::uint64_t address) {
    return instruction.kind == Instruction::kLoad && instruction.space != Space::kShared &&
           (address & kSharedWindow) == 0;
  }

  static void CheckAlignment(std::uint64_t address, std::size_t size, bool writes) {
    if ((address & (size - 1)) != 0) {
      throw Trap{cudaErrorMisalignedAddress,
                 DescribeAccess(address, size, writes) + ", which is misaligned"};
    }
  }

  std::byte* Resolve(Space space, std::uint64_t address, std::size_t size, bool writes) {
    CheckAlignment(address, size, writes);
    if (space == Space::kGeneric && address >> 32 == kSharedWindow >> 32) space = Space::kShared;
    if (space == Space::kGeneric && address >> 32 == kParameterWindow >> 32) {
      space = Space::kParameter;
    }
    const std::uint64_t offset = static_cast<std::uint32_t>(address);
    if (space == Space::kShared) {
      return shared_.Access(offset, size, warp_->first_thread + lane_, writes);
    }
    if (space != Space::kParameter) return memory_.Bytes(address, size, writes);
    if (writes || offset + size > parameters_.size()) {
      throw Trap{cudaErrorIllegalAddress,
                 DescribeAccess(offset, size, writes) + " of its parameters, which it may not"};
    }
    return const_cast<std::byte*>(&parameters_[offset]);
  }

  const Program& program_;
  const std::span<const std::byte> parameters_;
  DeviceView& memory_;
  SharedMemory shared_;
  std::vector<Warp> warps_;
  std::vector<Register> own_registers_;
  bool slept_ = false;

  // What is running, for a trap to name.
  Warp* warp_ = nullptr;
  int lane_ = 0;
  std::uint32_t pc_ = 0;
  int branches_ = 0;
};

}  // namespace

std::function<bool(DeviceView&)> Start(const Program& program, dim3 grid, dim3 block,
                                       std::vector<std::byte> parameters) {
  return [&program, grid, block, parameters = std::move(parameters),
          runner = std::shared_ptr<Block>(), left = std::uint64_t{grid.x} * grid.y * grid.z,
          resumes = false](DeviceView& memory) mutable {
    if (runner == nullptr)
      runner = std::make_shared<Block>(program, grid, block, parameters, memory);
    // Backwards, since blocks have no order and code that assumes one assumes the other.
    for (; left > 0; --left) {
      const std::uint64_t at = left - 1;
      if (!resumes) runner->Start(dim3(at % grid.x, at / grid.x % grid.y, at / grid.x / grid.y));
      resumes = !runner->Run();
      if (resumes) return false;
    }
    return true;
  };
}

}  // namespace cuda_sim::ptx
