"""Run every benchmark, or the named ones, each in its own process."""

import argparse
import subprocess
import sys
from pathlib import Path

import topobayes as tb


def main() -> None:
    here = Path(__file__).parent
    scripts = {path.stem: path for path in sorted(here.glob("*.py")) if path.stem not in ("run", "harness")}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="name", help=", ".join(scripts))
    names = parser.parse_args().names or list(scripts)
    if unknown := set(names) - set(scripts):
        parser.error(f"there is no benchmark called {', '.join(unknown)}")
    print(tb.runtime_info())
    for name in names:
        print(f"\n## {name}", flush=True)
        subprocess.run([sys.executable, scripts[name]], check=True)


if __name__ == "__main__":
    main()
