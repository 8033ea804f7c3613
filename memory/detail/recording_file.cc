#include "memory/detail/recording_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <utility>

#include "platform/fail.h"
#include "platform/file_size_limit.h"

namespace paddle_lite::memory {
namespace {

// -1 unless the variable holds a number.
int Variable(const char* name) {
  const char* text = std::getenv(name);
  return text == nullptr ? -1 : ParseNumber<int>(Trim(text)).value_or(-1);
}

}  // namespace

std::string TaggedPath(const std::string& path, std::string_view tag, int number) {
  std::filesystem::path tagged = path;
  return tagged.replace_extension(StrCat(".", tag, number, tagged.extension().string()));
}

std::string PathForThisRank(const std::string& path) {
  constexpr std::array kRanksAndSizes = {
      std::pair{"RANK", "WORLD_SIZE"},
      std::pair{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
      std::pair{"PMI_RANK", "PMI_SIZE"},
      std::pair{"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"},
  };
  std::error_code error;
  std::string result = std::filesystem::absolute(path, error);
  if (!error && std::filesystem::is_directory(result, error)) {
    error = std::make_error_code(std::errc::is_a_directory);
  }
  if (result.empty() || error == std::errc::is_a_directory) {
    FailWithErrno(error.value(), "Cannot record allocations to " + Quote(path));
  }
  for (const auto& [rank, size] : kRanksAndSizes) {
    if (Variable(rank) < 0 || Variable(size) < 2) continue;
    result = TaggedPath(result, "rank", Variable(rank));
    break;
  }
  // A restart must not replace the recording of the failure that caused it.
  const int restart = Variable("TORCHELASTIC_RESTART_COUNT");
  return restart > 0 ? TaggedPath(result, "restart", restart) : result;
}

RecordingFile::RecordingFile(const std::string& path, bool inherited) {
  if ((inherited || !Open(path)) && !Open(TaggedPath(path, "pid", getpid()))) Refuse(EBUSY);
}

RecordingFile::~RecordingFile() { Close(); }

bool RecordingFile::Open(const std::string& path) {
  path_ = path;
  descriptor_ = open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOCTTY | O_NONBLOCK, 0666);
  struct stat status {};
  if (descriptor_ < 0 || fstat(descriptor_, &status) != 0) Refuse(errno);
  // Some network file systems have no locks.
  if (flock(descriptor_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) return Close(), false;
  std::array<char, kRecordingTitle.size()> start{};
  const bool regular = S_ISREG(status.st_mode);
  const ssize_t count = regular ? pread(descriptor_, start.data(), start.size(), 0) : 0;
  if (count < 0) Refuse(errno);
  if (regular && kRecordingTitle.starts_with(std::string_view(start.data(), count))) return true;
  Close();
  Fail(ErrorCode::kAlreadyExists, "Cannot record allocations to ", Quote(path), ": it ",
       regular ? "exists and is not a recording" : "is not a regular file",
       ". Give --memory_trace_file another name.");
}

void RecordingFile::Write(std::string_view text) {
  if (size_ == 0 && ftruncate(descriptor_, 0) != 0) Refuse(errno);
  if (size_ + text.size() > FileSizeLimit()) Refuse(EFBIG);  // The write would raise SIGXFSZ.
  while (!text.empty()) {
    const ssize_t count = write(descriptor_, text.data(), text.size());
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) Refuse(count < 0 ? errno : EIO);
    size_ += count;
    text.remove_prefix(count);
  }
}

void RecordingFile::Close() {
  if (descriptor_ >= 0) close(std::exchange(descriptor_, -1));
}

void RecordingFile::Refuse(int error_number) {
  Close();
  FailWithErrno(error_number, "Cannot record allocations to " + Quote(path_));
}

}  // namespace paddle_lite::memory
