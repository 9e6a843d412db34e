"""Run the named benchmarks, or all of them."""

import os
import sys
from importlib import import_module
from pathlib import Path

if __name__ == "__main__":
    scripts = sorted(Path(__file__).parent.glob("[a-z]*.py"))
    known = [script.stem for script in scripts if "\ndef main(" in script.read_text()]
    if stray := set(sys.argv[1:]) - set(known):
        sys.exit(f"no benchmark {', '.join(stray)}; choose from {', '.join(known)}")
    for name in sys.argv[1:] or known:
        print(f"\n== {name} (load average {os.getloadavg()[0]:.1f})", flush=True)
        import_module(f"benchmarks.{name}").main()
