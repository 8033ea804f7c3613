#include "framework/io/file/path_hint.h"

namespace paddle_lite::io {

std::string PathHint(const std::string& path) {
  if (path.find("://") != std::string::npos) {
    return " It is a URL, and only local files are read and written. Give the path of a copy on a "
           "disk or a mount.";
  }
  if (path.starts_with('~')) {
    return " Only a shell expands '~', and not in quotes or after an option's '='. Write $HOME "
           "there, or give the full path.";
  }
  return {};
}

}  // namespace paddle_lite::io
