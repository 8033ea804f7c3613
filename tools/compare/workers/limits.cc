// What the machine allows: the bare part of each row's work. It has no answer to agree on.
#include <fcntl.h>
#include <paddle_lite/paddle_lite.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstring>
#include <filesystem>
#include <memory>

#include "tools/compare/workers/allocating.h"

namespace compare {
namespace {

namespace pl = paddle_lite;
constexpr std::size_t kHugePage = 2 << 20;

// Memory in huge pages, none of them touched yet.
class Pages {
 public:
  explicit Pages(std::size_t bytes)
      : size_(bytes + 2 * kHugePage),
        start_(mmap(nullptr, size_, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)) {
    if (start_ == MAP_FAILED) throw std::runtime_error("mmap failed");
    madvise(start_, size_, MADV_HUGEPAGE);
  }
  Pages(const Pages&) = delete;
  ~Pages() { munmap(start_, size_); }

  unsigned char* data() const {
    return static_cast<unsigned char*>(start_) +
           -reinterpret_cast<std::uintptr_t>(start_) % kHugePage;
  }

 private:
  std::size_t size_;
  void* start_;
};

// Two calls that do nothing: every block is the same memory.
class Block {
 public:
  explicit Block(std::size_t /*bytes*/) : data_(Call(pages.data())) {}
  ~Block() { Call(data_); }
  unsigned char* data() const { return data_; }

 private:
  [[gnu::noinline]] static unsigned char* Call(unsigned char* data) {
    Keep(data);
    return data;
  }

  static inline const Pages pages{std::size_t{8} << 30};
  unsigned char* data_;
};

// A new object with a shared count, and a copy of its handle.
void Create(const Arguments&) {
  ServeCalls(0, [] { Keep(std::make_shared<int>().get()); });
}

void Slice(const Arguments&) {
  const auto handle = std::make_shared<int>();
  ServeCalls(0, [&] { Keep(std::shared_ptr<int>(handle).get()); });
}

// Calls part(begin, end) for the pieces of `bytes`, in order, on every core.
class Cores {
 public:
  using Part = std::function<void(std::size_t begin, std::size_t end)>;

  void Share(std::size_t bytes, std::size_t piece, const Part& part) const {
    std::atomic<std::size_t> next = 0;
    const auto work = [&] {
      for (std::size_t at = 0; (at = next.fetch_add(piece)) < bytes;) {
        part(at, std::min(bytes, at + piece));
      }
    };
    std::vector<std::jthread> others(std::min(count_, bytes / (2 * kHugePage) + 1) - 1);
    for (std::jthread& other : others) other = std::jthread(work);
    work();
  }

 private:
  static std::size_t Count() {
    cpu_set_t allowed = {};
    sched_getaffinity(0, sizeof(allowed), &allowed);
    return CPU_COUNT(&allowed);
  }

  const std::size_t count_ = Count();
};

void ReadPart(int file, unsigned char* to, std::size_t begin, std::size_t end) {
  // O_DIRECT takes whole sectors, and stops short at the file's end.
  const std::size_t asked = (end - begin + 4095) / 4096 * 4096;
  if (pread(file, to, asked, static_cast<off_t>(begin)) < static_cast<ssize_t>(end - begin)) {
    std::cerr << "limits: a read failed\n";
    std::_Exit(1);
  }
}

int OpenOrThrow(const std::string& path, int flags) {
  const int file = open(path.c_str(), O_RDONLY | flags);
  if (file < 0) throw std::runtime_error("cannot open " + path + ": " + std::strerror(errno));
  return file;
}

// From the page cache into new huge pages.
void WarmLoad(const Arguments& arguments) {
  const std::size_t bytes = std::filesystem::file_size(arguments.at(0));
  const int file = OpenOrThrow(arguments.at(0), 0);
  std::optional<Pages> pages;
  const Cores cores;
  ServeAfresh(
      0, [&] { pages.emplace(bytes); },
      [&] {
        cores.Share(bytes, 2 * kHugePage, [&](std::size_t begin, std::size_t end) {
          ReadPart(file, pages->data() + begin, begin, end);
        });
      });
}

// The disk's rate: four threads read with O_DIRECT, each into one buffer, and keep nothing.
void DirectRead(const Arguments& arguments) {
  constexpr std::size_t kThreads = 4;
  constexpr std::size_t kPiece = 4 * kHugePage;
  const std::size_t bytes = std::filesystem::file_size(arguments.at(0));
  const int file = OpenOrThrow(arguments.at(0), O_DIRECT);
  const Pages buffers(kThreads * kPiece);
  ServeCalls(0, [&] {
    std::atomic<std::size_t> next = 0;
    std::vector<std::jthread> threads(kThreads);
    for (std::size_t i = 0; i < kThreads; ++i) {
      threads[i] = std::jthread([&, i] {
        for (std::size_t at = next.fetch_add(kPiece); at < bytes; at = next.fetch_add(kPiece)) {
          ReadPart(file, buffers.data() + i * kPiece, at, std::min(bytes, at + kPiece));
        }
      });
    }
  });
}

// Our own copy, on every core and past the cache, is the fastest that we know.
void Copy(const Arguments& arguments) {
  const std::int64_t bytes = std::stoll(arguments.at(0));
  const pl::Tensor source = pl::Full({bytes}, 1, pl::DType::kUInt8, pl::CPUPlace());
  const pl::Tensor target = source.Clone();
  ServeCalls(0, [&] { target.CopyFrom(source); });
}

#if defined(__x86_64__)
[[gnu::target_clones("avx512f", "avx2", "default")]]
#endif
void ReadWords(const std::uint64_t* words, std::size_t count) {
  // One stream does not keep a core's prefetcher busy.
  const std::size_t step = count / 4;
  std::uint64_t seen = 0;
  for (std::size_t i = 0; i < step; ++i) {
    seen |= words[i] | words[i + step] | words[i + 2 * step] | words[i + 3 * step];
  }
  Keep(seen);
}

void Read(const Arguments& arguments) {
  const std::size_t bytes = std::stoull(arguments.at(0));
  const Pages pages(bytes);
  std::memset(pages.data(), 1, bytes);
  const Cores cores;
  ServeCalls(0, [&] {
    cores.Share(bytes, kHugePage, [&](std::size_t begin, std::size_t end) {
      ReadWords(reinterpret_cast<const std::uint64_t*>(pages.data() + begin), (end - begin) / 8);
    });
  });
}

}  // namespace
}  // namespace compare

int main(int argc, char** argv) {
  compare::Works works = compare::AllocatorWorks<compare::Block>();
  works.insert({{"create", compare::Create},
                {"slice", compare::Slice},
                {"warm_load", compare::WarmLoad},
                {"direct_read", compare::DirectRead},
                {"copy", compare::Copy},
                {"read", compare::Read}});
  return compare::Main(argc, argv, works);
}
