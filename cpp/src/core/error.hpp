#pragma once

#include <sstream>
#include <stdexcept>

namespace topobayes {

/// A saved file that is damaged, newer than this library, or of another kind.
struct FormatError : std::invalid_argument {
  using std::invalid_argument::invalid_argument;
};

/// Throws `Error` with the parts joined. The default reaches Python as ValueError.
template <class Error = std::invalid_argument, class... Parts>
[[noreturn]] void fail(const Parts&... parts) {
  std::ostringstream message;
  message.precision(12);
  (message << ... << parts);
  throw Error(message.str());
}

/// Throws unless `condition` is true. Allocates nothing if it is.
template <class Error = std::invalid_argument, class... Parts>
void require(bool condition, const Parts&... parts) {
  if (!condition) fail<Error>(parts...);
}

}  // namespace topobayes
