#include "memory/recording/recording_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <filesystem>

#include "platform/internal.h"

namespace paddle_lite::memory {

std::string TaggedPath(const std::string& path, std::string_view tag, int number) {
  std::filesystem::path tagged = path;
  return tagged.replace_extension(StrCat(".", tag, number, tagged.extension().string()));
}

std::string PathForThisRank(const std::string& path) {
  std::error_code error;
  std::string result = std::filesystem::absolute(path, error);
  if (!error && std::filesystem::is_directory(result, error)) {
    error = std::make_error_code(std::errc::is_a_directory);
  }
  if (result.empty() || error == std::errc::is_a_directory) {
    FailWithErrno(error.value(), "Cannot record allocations to " + Quote(path));
  }
  const LaunchInfo launch = ReadLaunch();
  if (launch.size != 1) result = TaggedPath(result, "rank", launch.rank);
  // A restart must not replace the recording of the failure that caused it.
  return launch.restarts > 0 ? TaggedPath(result, "restart", launch.restarts) : result;
}

RecordingFile::RecordingFile(const std::string& path, bool inherited) {
  if ((inherited || !Open(path)) && !Open(TaggedPath(path, "pid", getpid()))) Refuse(EBUSY);
}

bool RecordingFile::Open(const std::string& path) {
  path_ = path;
  file_ =
      Descriptor(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOCTTY | O_NONBLOCK, 0666));
  struct stat status {};
  if (!file_.is_open() || fstat(file_.get(), &status) != 0) Refuse(errno);
  // Some network file systems have no locks.
  if (flock(file_.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) return false;
  std::array<char, kRecordingTitle.size()> start{};
  const bool regular = S_ISREG(status.st_mode);
  const ssize_t count = regular ? pread(file_.get(), start.data(), start.size(), 0) : 0;
  if (count < 0) Refuse(errno);
  if (regular && kRecordingTitle.starts_with(std::string_view(start.data(), count))) return true;
  Fail(ErrorCode::kAlreadyExists, "Cannot record allocations to ", Quote(path), ": it ",
       regular ? "exists and is not a recording" : "is not a regular file",
       ". Give --memory_trace_file another name.");
}

void RecordingFile::Write(std::string_view text) {
  if (size_ == 0 && ftruncate(file_.get(), 0) != 0) Refuse(errno);
  if (size_ + text.size() > FileSizeLimit()) Refuse(EFBIG);  // The write would raise SIGXFSZ.
  while (!text.empty()) {
    const ssize_t count = write(file_.get(), text.data(), text.size());
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) Refuse(count < 0 ? errno : EIO);
    size_ += count;
    text.remove_prefix(count);
  }
}

void RecordingFile::Refuse(int error_number) const {
  FailWithErrno(error_number, "Cannot record allocations to " + Quote(path_));
}

}  // namespace paddle_lite::memory
