#include "topobayes/topobayes.h"

#ifdef _WIN32
#include <windows.h>

// Stays loaded, as -z nodelete makes it on Linux: OpenMP's idle threads outlive the call that started them.
static HMODULE self;
[[maybe_unused]] static const BOOL pinned =
    GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN,
                       reinterpret_cast<LPCWSTR>(&self), &self);
#endif

int32_t topobayes_abi_version() { return TOPOBAYES_ABI_VERSION; }

const char* topobayes_version() { return TOPOBAYES_VERSION; }

const char* topobayes_status_message(topobayes_status status) {
  constexpr const char* kMessages[] = {
      "no error",
      "an argument is NULL, out of range or of the wrong size",
      "the file cannot be read",
      "the file is damaged, of another kind, or newer than this library",
      "there is not enough memory",
      "the tick is past the stream's horizon, or implausibly long after the last spike; if it is right, mark "
      "the gap or reset the stream",
      "too many gaps are waiting; advance the stream first",
      "a count is negative or not finite",
      "an unexpected failure inside topobayes",
  };
  return status >= 0 && status <= TOPOBAYES_INTERNAL_ERROR ? kMessages[status] : "an unknown status";
}
