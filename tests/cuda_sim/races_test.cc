// Planted races, each beside a twin that differs only in the ordering that it lacks.
#include <dlfcn.h>

#include <cstdlib>
#include <cstring>
#include <random>
#include <stdexcept>
#include <string>
#include <thread>

#include "tests/cuda_sim/control.h"
#include "tests/cuda_sim/fixture.h"
#include "tests/cuda_sim/virtual_fixture.h"

namespace cuda_sim {
namespace {

constexpr int kRaceStatus = 66;

// The line of a report for one access.
std::string Line(const std::string& who, const std::string& what) {
  return "  " + who + " " + what + " bytes \\[0x[0-9a-f]+, 0x[0-9a-f]+\\)\n";
}

std::string OnStream(const std::string& call, int device = 0) {
  return call + " on stream 0x[0-9a-f]+ of device " + std::to_string(device);
}

void NoteWrite(void* byte) { NoteHostWrite(byte, 1); }

void Write(void* byte) { *static_cast<unsigned char*>(byte) = 1; }

class RaceDeathTest : public CudaFixture {
 protected:
  using Program = std::function<void(bool ordered)>;

  void SetUp() override {
    ASSERT_TRUE(IsLoaded()) << "Run this suite under pl_cuda_sim";
    GTEST_FLAG_SET(death_test_style, "threadsafe");
    EXPECT_OK(cudaGetDeviceCount(&devices_));
    first_ = NewStream();
    second_ = NewStream();
    event_ = NewEvent();
    device_ = Device();
    pinned_ = Pinned();
  }

  // The racing program drops every status and exits with 0. The twin runs in this process.
  static void ExpectReport(const Program& program, const std::string& report) {
    EXPECT_EXIT((program(false), std::exit(0)), testing::ExitedWithCode(kRaceStatus), report);
    program(true);
    EXPECT_OK(cudaDeviceSynchronize());
  }

  static void ExpectRace(const Program& program, const std::string& lines) {
    ExpectReport(program, "^cuda_sim: race: [^\n]*\n" + lines + "$");
  }

  void Order(cudaStream_t earlier, cudaStream_t later) {
    cudaEventRecord(event_, earlier);
    cudaStreamWaitEvent(later, event_);
  }

  void Upload(cudaStream_t stream) {
    cudaMemcpyAsync(device_, pinned_, kSize, cudaMemcpyHostToDevice, stream);
  }

  // Makes the simulator run the one operation on `stream`, with no news of it for the host.
  static void RunUnseen(cudaStream_t stream) {
    EXPECT_STATUS(cudaStreamQuery(stream), cudaErrorNotReady);
  }

  cudaStream_t first_ = nullptr;
  cudaStream_t second_ = nullptr;
  cudaEvent_t event_ = nullptr;
  unsigned char* device_ = nullptr;
  unsigned char* pinned_ = nullptr;
};

class TsanRaceDeathTest : public RaceDeathTest {
 protected:
  void SetUp() override {
    if (dlsym(RTLD_DEFAULT, "__tsan_init") == nullptr) GTEST_SKIP() << "Needs ThreadSanitizer";
    RaceDeathTest::SetUp();
  }
};

TEST_F(RaceDeathTest, UnmappingIsNoFence) {
  ExpectRace(
      [&](bool ordered) {
        Reservation range(1);
        range.Map(0, 1);
        range.Allow(0, 1);
        cudaMemsetAsync(range.Pointer(0), 0, kSize, first_);
        if (ordered) cudaStreamSynchronize(first_);
        range.Unmap(0);
        if (!ordered) std::exit(0);  // The reservation's end would report the sticky error.
      },
      Line(OnStream("cudaMemsetAsync"), "writes 1000") +
          Line("cuMemUnmap on the host", "frees 2097152"));
}

TEST_F(RaceDeathTest, TwoStreamsWhoseFirstHappenedToRun) {
  ExpectRace(
      [&](bool ordered) {
        cudaMemsetAsync(device_ + 10, 0, 5, first_);
        RunUnseen(first_);
        if (ordered) Order(first_, second_);
        Upload(second_);
      },
      Line(OnStream("cudaMemsetAsync"), "writes 5") +
          Line(OnStream("cudaMemcpyAsync"), "writes 1000"));
}

TEST_F(RaceDeathTest, ABlockingPageableUploadAndANonBlockingStream) {
  ExpectRace(
      [&](bool ordered) {
        cudaMemcpy(device_, Pattern().data(), kSize, cudaMemcpyHostToDevice);
        cudaMemcpyAsync(pinned_, device_, 1, cudaMemcpyDeviceToHost,
                        ordered ? NewStream(cudaStreamDefault) : first_);
      },
      Line("cudaMemcpy on the legacy stream of device 0", "writes 1000") +
          Line(OnStream("cudaMemcpyAsync"), "reads 1"));
}

TEST_F(RaceDeathTest, TwoDevices) {
  ExpectRace(
      [&](bool ordered) {
        Upload(first_);
        cudaSetDevice(1);
        cudaStream_t other = NewStream();
        if (ordered) {
          Order(first_, other);
        } else {
          cudaDeviceSynchronize();
        }
        cudaMemcpyPeerAsync(Device(), 1, device_, 0, 8, other);
      },
      Line(OnStream("cudaMemcpyAsync"), "writes 1000") +
          Line(OnStream("cudaMemcpyPeerAsync", 1), "reads 8"));
}

TEST_F(RaceDeathTest, AnUploadAndAHostWrite) {
  ExpectRace(
      [&](bool ordered) {
        Upload(first_);
        NoteHostRead(pinned_, kSize);
        RunUnseen(first_);
        if (ordered) EXPECT_OK(cudaStreamQuery(first_));
        NoteHostWrite(pinned_ + 7, 2);
      },
      Line(OnStream("cudaMemcpyAsync"), "reads 1000") +
          Line("NoteHostWrite on the host", "writes 2"));
  EXPECT_THROW(NoteHostRead(device_, 1), std::invalid_argument);
  EXPECT_THROW(NoteHostWrite(pinned_, kSize + 1), std::invalid_argument);
}

TEST_F(RaceDeathTest, AHostToHostCopyAndItsOwnStream) {
  ExpectRace(
      [&](bool ordered) {
        cudaMemsetAsync(pinned_, 0, 1, first_);
        if (ordered) cudaStreamSynchronize(first_);
        cudaMemcpyAsync(pinned_ + 1, pinned_, 1, cudaMemcpyHostToHost, first_);
      },
      Line(OnStream("cudaMemsetAsync"), "writes 1") +
          Line("cudaMemcpyAsync on the host", "reads 1"));
}

TEST_F(RaceDeathTest, AFreeAfterWorkThatHappenedToRun) {
  ExpectRace(
      [&](bool ordered) {
        void* memory = nullptr;
        cudaMalloc(&memory, kSize);
        cudaMemsetAsync(memory, 0, 1, first_);
        RunUnseen(first_);
        if (ordered) cudaStreamSynchronize(first_);
        cudaFree(memory);
      },
      Line(OnStream("cudaMemsetAsync"), "writes 1") + Line("cudaFree on the host", "frees 1000"));
}

TEST_F(RaceDeathTest, AFreeOfWhatIsQueuedIsSticky) {
  ExpectRace(
      [&](bool ordered) {
        void* memory = nullptr;
        cudaHostAlloc(&memory, kSize, 0);
        cudaMemsetAsync(memory, 0, 1, first_);
        if (ordered) cudaStreamSynchronize(first_);
        const cudaError_t expected = ordered ? cudaSuccess : cudaErrorIllegalAddress;
        if (cudaFreeHost(memory) != expected) std::abort();
        ClearFaults();
        if (cudaDeviceSynchronize() != expected) std::abort();
      },
      Line(OnStream("cudaMemsetAsync"), "writes 1") +
          Line("cudaFreeHost on the host", "frees 1000"));
}

TEST_F(RaceDeathTest, AHostFunctionQueuedBeforeTheHostWaitedForAnUpload) {
  ExpectRace(
      [&](bool ordered) {
        Upload(first_);
        if (ordered) Order(first_, second_);
        cudaLaunchHostFunc(second_, NoteWrite, pinned_);
        cudaStreamSynchronize(first_);
        cudaStreamSynchronize(second_);
      },
      Line(OnStream("cudaMemcpyAsync"), "reads 1000") +
          Line(OnStream("cudaLaunchHostFunc"), "writes 1"));
}

TEST_F(RaceDeathTest, AHostReadAndAHostFunctionThatRunsLater) {
  ExpectRace(
      [&](bool ordered) {
        cudaLaunchHostFunc(first_, NoteWrite, pinned_);
        if (ordered) cudaStreamSynchronize(first_);
        NoteHostRead(pinned_, 4);
        cudaStreamSynchronize(first_);
      },
      Line("NoteHostRead on the host", "reads 4") +
          Line(OnStream("cudaLaunchHostFunc"), "writes 1"));
}

// The reference is the last fill of each byte: only those after the event race with a later read.
TEST_F(RaceDeathTest, OverlappingFillsAreTrackedToTheByte) {
  std::mt19937 random(1);
  Bytes late(kSize);
  for (int fill = 0; fill < 300; ++fill) {
    if (fill == 280) Order(first_, second_);
    const std::size_t size = 1 + random() % 50;
    const std::size_t begin = random() % (kSize - size);
    EXPECT_OK(cudaMemsetAsync(device_ + begin, 0, size, first_));
    if (fill >= 280) std::memset(&late[begin], 1, size);
  }
  const auto read = [&](std::size_t at) {
    return cudaMemcpyAsync(pinned_, device_ + at, 1, cudaMemcpyDeviceToHost, second_);
  };
  for (std::size_t at = 1; at + 1 < kSize; ++at) {
    if (late[at] == 0) {
      EXPECT_OK(read(at));
    } else if (late[at - 1] == 0 || late[at + 1] == 0) {
      EXPECT_EXIT((read(at), std::exit(0)), testing::ExitedWithCode(kRaceStatus), "race") << at;
    }
  }
}

TEST_F(TsanRaceDeathTest, AnUploadAndAnUndeclaredHostWrite) {
  ExpectReport(
      [&](bool ordered) {
        Upload(first_);
        if (ordered) cudaStreamSynchronize(first_);
        Write(pinned_);
        cudaMemsetAsync(Device(), 0, 1, second_);
        cudaStreamSynchronize(second_);
        cudaStreamSynchronize(first_);
      },
      "ThreadSanitizer: data race.*CUDA stream");
}

TEST_F(TsanRaceDeathTest, ADownloadThatHappenedToRunAndAnUndeclaredHostWrite) {
  Bytes pageable(kSize);
  ExpectReport(
      [&](bool ordered) {
        cudaMemcpyAsync(pageable.data(), device_, kSize, cudaMemcpyDeviceToHost, first_);
        RunUnseen(first_);
        if (ordered) std::thread([&] { cudaStreamQuery(first_); }).join();
        Write(pageable.data());
      },
      "ThreadSanitizer: data race.*CUDA stream");
}

TEST_F(TsanRaceDeathTest, HostFunctionsOfTwoStreams) {
  ExpectReport(
      [&](bool ordered) {
        cudaLaunchHostFunc(first_, Write, pinned_);
        if (ordered) Order(first_, second_);
        cudaLaunchHostFunc(second_, Write, pinned_);
        cudaDeviceSynchronize();
      },
      "ThreadSanitizer: data race");
}

TEST_F(TsanRaceDeathTest, OrderPassesAlongMoreStreamsThanThereAreFibers) {
  cudaStream_t previous = first_;
  for (int i = 1; i <= 200; ++i) {
    cudaStream_t stream = NewStream();
    Order(previous, stream);
    EXPECT_OK(cudaMemsetAsync(pinned_, i, 1, stream));
    previous = stream;
  }
  EXPECT_OK(cudaStreamSynchronize(previous));
  EXPECT_EQ(*pinned_, 200);
}

}  // namespace
}  // namespace cuda_sim
