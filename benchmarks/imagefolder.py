"""Load an `imagefolder` export of simulated shots with Hugging Face's and torchvision's loaders.

Neither library is a dependency. Install `datasets` or `torchvision`, or name an interpreter that
has one with --python.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.bulk import write_study
from benchmarks.harness import print_figure
from station import Study

# Each script prints, for every split, the subject and the mean level of each thermal image.
_LOADER_SCRIPTS = {
    "datasets": """
dataset = datasets.load_dataset("imagefolder", data_dir=str(root))
splits = {
    name: [(row["subject"], numpy.mean(row["thermal"].convert("RGB"))) for row in rows]
    for name, rows in dataset.items()
}
assert all(row["visible"].mode == "RGB" for rows in dataset.values() for row in rows)
""",
    "torchvision": """
splits = {}
for path in root.glob("*/thermal"):
    dataset = torchvision.datasets.ImageFolder(path)
    splits[path.parent.name] = [(dataset.classes[i], numpy.mean(image)) for image, i in dataset]
""",
}
_SPLITS = {"train": 0.5, "validation": 0.25, "test": 0.25}


def run_loader(interpreters, library, export_path):
    """Return the loader's result by split, or None if no interpreter has `library`."""
    script = (
        f"import json, pathlib, sys, numpy, {library}\nroot = pathlib.Path(sys.argv[1])\n"
        f"{_LOADER_SCRIPTS[library]}\nprint(json.dumps(splits))"
    )
    environment = os.environ | {"HF_HOME": str(export_path.parent / "cache"), "HF_HUB_OFFLINE": "1"}
    for python in interpreters:
        process = subprocess.run(
            [python, "-I", "-c", script, export_path],
            env=environment,
            capture_output=True,
            text=True,
        )
        if process.returncode == 0:
            return json.loads(process.stdout)
        if f"No module named '{library}'" not in process.stderr:
            sys.exit(process.stderr)
    return None


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--python", nargs="*", default=[sys.executable])
    parser.add_argument("--subjects", type=int, default=8)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        study_path, export_path = Path(name, "study"), Path(name, "export")
        write_study(study_path, options.subjects, 4 * options.subjects)
        with Study.open(study_path) as study:
            result = study.export(export_path, "imagefolder", splits=_SPLITS)
        for library in _LOADER_SCRIPTS:
            splits = run_loader(options.python, library, export_path)
            if splits is None:
                print_figure(library, "skipped: it is not installed")
                continue
            subject_counts = {key: len({s for s, _ in rows}) for key, rows in splits.items()}
            levels = [level for rows in splits.values() for _, level in rows]
            assert splits.keys() == _SPLITS.keys() and len(levels) == result.shots
            assert sum(subject_counts.values()) == result.subjects, "a subject is in two splits"
            print_figure(
                library,
                f"{len(levels)} shots; subjects {subject_counts}; "
                f"mean thermal level {min(levels):.0f} to {max(levels):.0f} of 255",
            )


if __name__ == "__main__":
    main()
