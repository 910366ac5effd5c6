"""What the compiled core runs on, and where its C library is."""

import sys
from pathlib import Path
from typing import NamedTuple

from . import _core


class RuntimeInfo(NamedTuple):
    """The result of `runtime_info`."""

    version: str
    level: str
    """The instruction set in use: "baseline", "avx2" or "avx512"."""
    threads: int
    eigen_version: str


def runtime_info() -> RuntimeInfo:
    """Report the version, instruction set, number of threads and Eigen version.

    The environment variable ``TOPOBAYES_LEVEL`` lowers the instruction set. ``OMP_NUM_THREADS`` and
    threadpoolctl limit the threads.
    """
    return RuntimeInfo(_core.version, _core.level(), _core.max_threads(), _core.eigen_version)


class CLibrary(NamedTuple):
    """The result of `c_library`."""

    include_dir: Path
    """For ``#include <topobayes/topobayes.h>``."""
    library: Path
    cmake_dir: Path
    """For ``find_package(topobayes)``, as ``topobayes_DIR``."""


def c_library() -> CLibrary:
    """Tell where this installation keeps the C header and library."""
    root = Path(_core.__file__).parent
    names = {"win32": "bin/topobayes.dll", "darwin": "lib/libtopobayes.dylib"}
    return CLibrary(
        root / "include", root / names.get(sys.platform, "lib/libtopobayes.so"), root / "lib/cmake/topobayes"
    )
