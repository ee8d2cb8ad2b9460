"""Run every benchmark, or those named, each in a process of its own."""

import argparse
import os
import subprocess
import sys

FULL = {
    "simulator": [""],
    "devices": ["--soak 600"],
    "gige": ["--seconds 600"],
    "eyes": [""],
    "registration": ["--seed 9023"],
    "quality": ["--seed 4400 --subjects 8", "--seed 4300 --subjects 5"],
    "real_faces": [""],
    "real_visits": [""],
    "range_images": [""],
    "matcher": [""],
    "checks": [""],
    "facespace": ["", "--paper-scale"],
    "recognition": [""],
    "liveness": ["--count 150"],
    "resolution": ["--subjects 26"],
    "record": [""],
    "crashes": ["--kills 200 --every-write"],
    "consent": ["--sequences 2000"],
    "importing": ["--copies 4"],
    "exchange": [""],
    "imagefolder": [""],
    "experiments": ["--paper-scale", "--ten-times", "--coverage 100"],
    "console": [
        "--seconds 45",
        *(
            f"--seconds 600 --subjects 240 --shots 960 --visible {kind}"
            for kind in ("stream", "dslr")
        ),
    ],
    "scale": ["--subjects 12 488"],
}
"""The options behind the figures of docs/performance.md."""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(FULL))
    parser.add_argument("--full", action="store_true", help="the manual's sizes: some hours")
    options = parser.parse_args()
    if unknown := set(options.names) - FULL.keys():
        parser.error(f"there is no benchmark {min(unknown)}")
    if sys.platform == "linux" and "DISPLAY" not in os.environ:
        os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
    failed = False
    for name in options.names or FULL:
        for arguments in FULL[name] if options.full else [""]:
            print(f"\n== {name} {arguments}", flush=True)
            command = [sys.executable, "-m", f"benchmarks.{name}", *arguments.split()]
            failed |= subprocess.run(command).returncode != 0
    sys.exit(failed)


if __name__ == "__main__":
    main()
