#pragma once

// What the C functions share: nothing is thrown across them.

#include <cstdio>
#include <cstring>
#include <filesystem>
#include <new>
#include <string_view>

#include "core/archive.hpp"
#include "topobayes/topobayes.h"

namespace topobayes::c_api {

/// Runs `work`, and turns an exception into a status and a message.
template <class Work>
topobayes_status catch_errors(topobayes_error* error, Work work) noexcept {
  const auto report = [&](topobayes_status status, const char* message) {
    if (error) std::snprintf(error->message, sizeof error->message, "%s", message);
    return status;
  };
  try {
    work();
    return report(TOPOBAYES_OK, "");
  } catch (const FormatError& failure) {
    return report(TOPOBAYES_BAD_FILE, failure.what());
  } catch (const std::invalid_argument& failure) {
    return report(TOPOBAYES_BAD_ARGUMENT, failure.what());
  } catch (const std::filesystem::filesystem_error& failure) {
    return report(TOPOBAYES_UNREADABLE_FILE, failure.what());
  } catch (const std::bad_alloc&) {
    return report(TOPOBAYES_OUT_OF_MEMORY, topobayes_status_message(TOPOBAYES_OUT_OF_MEMORY));
  } catch (const std::exception& failure) {
    return report(TOPOBAYES_INTERNAL_ERROR, failure.what());
  }
}

/// Sets *handle to a new Handle made from make(), or to null if that fails.
template <class Handle, class Make>
topobayes_status create_handle(Handle** handle, topobayes_error* error, Make make) noexcept {
  return catch_errors(error, [&] {
    require(handle, "the pointer to receive the handle is NULL");
    *handle = nullptr;
    *handle = new Handle{make()};
  });
}

inline Archive read_file(const char* path, std::string_view kind) {
  require(path, "path is NULL");
  return Archive::read(std::u8string(path, path + std::strlen(path)), kind);
}

inline Archive read_bytes(const void* bytes, Index size, std::string_view kind) {
  require(bytes && size >= 0, "bytes is NULL, or size is negative");
  return Archive::parse({static_cast<const char*>(bytes), static_cast<std::size_t>(size)}, kind);
}

}  // namespace topobayes::c_api
