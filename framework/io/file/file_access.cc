#include "framework/io/file/file_access.h"

#include <endian.h>
#include <linux/limits.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "platform/internal.h"

namespace paddle_lite::io {
namespace {

constexpr const char* kPosixAcl = "system.posix_acl_access";
constexpr const char* kDefaultAcl = "system.posix_acl_default";
constexpr const char* kNfsAcl = "system.nfs4_acl";

// Rights by tag and id, which is the order that the kernel wants.
using Acl = std::map<std::pair<std::uint16_t, std::uint32_t>, std::uint16_t>;
constexpr auto kNoId = static_cast<std::uint32_t>(ACL_UNDEFINED_ID);
constexpr Acl::key_type kOwner = {ACL_USER_OBJ, kNoId};
constexpr Acl::key_type kGroup = {ACL_GROUP_OBJ, kNoId};
constexpr Acl::key_type kMask = {ACL_MASK, kNoId};
constexpr Acl::key_type kOthers = {ACL_OTHER, kNoId};

[[noreturn]] void FailToKeep(const std::string& path, std::string_view what) {
  const int error = errno;
  FailWithErrno(error, StrCat("Cannot save ", Quote(path), " with the old file's ", what,
                              ". Remove that file first, or save under another name"));
}

bool IsForbidden(int error) { return error == EPERM || error == EACCES || IsUnsupported(error); }

std::set<std::string> ListAttributes(const std::string& path) {
  std::string list(XATTR_LIST_MAX, '\0');
  const ssize_t size = listxattr(path.c_str(), list.data(), list.size());
  if (size < 0 && errno != ENOENT && !IsForbidden(errno)) FailToKeep(path, "attributes");
  std::set<std::string> names;
  if (size <= 0) return names;
  list.resize(size - 1);
  for (const std::string_view name : Split(list, '\0')) names.emplace(name);
  return names;
}

// With errno set, if there is none.
std::optional<std::string> ReadAttribute(const std::string& path, const char* name) {
  std::string value(XATTR_SIZE_MAX, '\0');
  const ssize_t size = getxattr(path.c_str(), name, value.data(), value.size());
  if (size < 0) return std::nullopt;
  value.resize(size);
  return value;
}

bool WriteAttribute(const Descriptor& file, const char* name, const std::string& value) {
  return fsetxattr(file.get(), name, value.data(), value.size(), 0) == 0;
}

std::string ReadAcl(const std::string& path, const char* name) {
  std::optional<std::string> acl = ReadAttribute(path, name);
  if (!acl) FailToKeep(path, "ACL");
  return *std::move(acl);
}

// Those that this process may read and set, except ACLs and what vouches for the old content.
void CopyPlainAttributes(const std::string& path, const std::set<std::string>& names,
                         const Descriptor& file) {
  for (const std::string& name : names) {
    if (name.starts_with("system.") || name == "security.capability" || name == "security.ima" ||
        name == "security.evm") {
      continue;
    }
    const std::optional<std::string> value = ReadAttribute(path, name.c_str());
    if (value && WriteAttribute(file, name.c_str(), *value)) continue;
    if (errno != ENODATA && !IsForbidden(errno)) FailToKeep(path, "attribute " + Quote(name));
  }
}

// On NFS 4 every file has an ACL, which mostly repeats its mode and so needs no copy.
void CopyNfsAcl(const std::string& path, const Descriptor& file) {
  const std::string acl = ReadAcl(path, kNfsAcl);
  std::string own(acl.size(), '\0');
  if (fgetxattr(file.get(), kNfsAcl, own.data(), own.size()) == std::ssize(acl) && own == acl)
    return;
  if (!WriteAttribute(file, kNfsAcl, acl) && !IsUnsupported(errno)) FailToKeep(path, "ACL");
}

// A folder's set-group-id bit and its default ACL.
void CopyWhatFilesInherit(const std::string& path, const std::set<std::string>& names,
                          const struct stat& old, const Descriptor& folder) {
  fchmod(folder.get(), S_IRWXU | (old.st_mode & S_ISGID));
  if (!names.contains(kDefaultAcl)) {
    fremovexattr(folder.get(), kDefaultAcl);
  } else if (!WriteAttribute(folder, kDefaultAcl, ReadAcl(path, kDefaultAcl))) {
    FailToKeep(path, "ACL");
  }
}

Acl AclOfMode(mode_t mode) {
  return {{kOwner, mode >> 6 & 7}, {kGroup, mode >> 3 & 7}, {kOthers, mode & 7}};
}

Acl DecodeAcl(const std::string& bytes) {
  Acl acl;
  posix_acl_xattr_entry entry = {};
  for (std::size_t at = sizeof(posix_acl_xattr_header); at + sizeof(entry) <= bytes.size();
       at += sizeof(entry)) {
    std::memcpy(&entry, bytes.data() + at, sizeof(entry));
    acl[{le16toh(entry.e_tag), le32toh(entry.e_id)}] = le16toh(entry.e_perm);
  }
  return acl;
}

std::string EncodeAcl(const Acl& acl) {
  const posix_acl_xattr_header header = {htole32(POSIX_ACL_XATTR_VERSION)};
  std::string bytes(reinterpret_cast<const char*>(&header), sizeof(header));
  for (const auto& [who, rights] : acl) {
    const posix_acl_xattr_entry entry = {htole16(who.first), htole16(rights), htole32(who.second)};
    bytes.append(reinterpret_cast<const char*>(&entry), sizeof(entry));
  }
  return bytes;
}

// The ACL under which a file with the owner and the group of `now` grants what `acl` did to one
// with those of `old`.
Acl ForNewOwners(Acl acl, const struct stat& old, const struct stat& now) {
  // The mask may have to widen, so it is applied to the entries that it bounds first.
  if (const auto mask = acl.extract(kMask)) {
    for (auto& [who, rights] : acl) {
      if (who != kOwner && who != kOthers) rights &= mask.mapped();
    }
  }
  if (now.st_uid != old.st_uid && old.st_uid != 0) acl[{ACL_USER, old.st_uid}] = acl[kOwner];
  if (now.st_gid != old.st_gid) {
    acl[{ACL_GROUP, old.st_gid}] |= acl[kGroup];
    const auto named = acl.extract({ACL_GROUP, now.st_gid});
    acl[kGroup] = named ? named.mapped() : acl[kOthers];
  }
  std::uint16_t mask = 0;
  for (const auto& [who, rights] : acl) {
    if (who != kOwner && who != kOthers) mask |= rights;
  }
  acl[kMask] = mask;
  return acl;
}

}  // namespace

void CopyAccess(const std::string& path, const struct stat& old, const Descriptor& file) {
  const std::set<std::string> names = ListAttributes(path);
  CopyPlainAttributes(path, names, file);  // While this process may still write to the file.
  [[maybe_unused]] const bool kept =
      fchown(file.get(), old.st_uid, old.st_gid) == 0 || fchown(file.get(), -1, old.st_gid) == 0;
  struct stat now = {};
  if (fstat(file.get(), &now) != 0) FailToKeep(path, "owner");
  const bool same_owners = now.st_uid == old.st_uid && now.st_gid == old.st_gid;

  if (S_ISDIR(old.st_mode)) CopyWhatFilesInherit(path, names, old, file);

  // Setting an ACL sets the mode too.
  if (names.contains(kPosixAcl)) {
    std::string acl = ReadAcl(path, kPosixAcl);
    if (!same_owners) acl = EncodeAcl(ForNewOwners(DecodeAcl(acl), old, now));
    if (!WriteAttribute(file, kPosixAcl, acl)) FailToKeep(path, "ACL");
    return;
  }
  if (!same_owners &&
      WriteAttribute(file, kPosixAcl, EncodeAcl(ForNewOwners(AclOfMode(old.st_mode), old, now)))) {
    return;
  }

  // The folder's default ACL may have given the new file one.
  if (fgetxattr(file.get(), kPosixAcl, nullptr, 0) > 0 &&
      fremovexattr(file.get(), kPosixAcl) != 0) {
    FailToKeep(path, "access");
  }
  mode_t mode = old.st_mode & (S_ISDIR(old.st_mode) ? 07777 : 0777);
  if (now.st_gid != old.st_gid) mode = (mode & ~S_IRWXG) | (mode & S_IRWXO) << 3;
  // Some file systems have no modes.
  if (fchmod(file.get(), mode) != 0 && !IsForbidden(errno)) FailToKeep(path, "mode");
  if (names.contains(kNfsAcl)) CopyNfsAcl(path, file);
}

}  // namespace paddle_lite::io
