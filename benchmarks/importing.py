"""Imports beside decoding, the decoders beside their libraries, and rosters."""

import argparse
import io
import tempfile
from functools import partial
from pathlib import Path

import cv2
import flyr
import numpy as np
import tifffile
from matplotlib import colormaps

from benchmarks.harness import (
    REAL_DATA,
    measure_best_time,
    measure_decoding_time,
    print_figure,
    run_station,
)
from benchmarks.portraits import SIZE_12_MP, enlarge_portrait, read_portrait_rows
from sessions.formats.decoding import decode_file
from sessions.formats.images import decode_frame, decode_image
from sessions.formats.png import encode_png
from sessions.formats.tables import save_csv
from station import Study

LONDON_SIDE = 1350  # the published size of the set


def benchmark_directory_import(directory, copy_count):
    """Import the London portraits, enlarged to their published size, `copy_count` times over."""
    source, paths = directory / "london", []
    for original in sorted((REAL_DATA / "london").rglob("*.jpg")):
        pixels = cv2.resize(cv2.imread(str(original)), (LONDON_SIDE, LONDON_SIDE))
        (source / original.stem).mkdir(parents=True)
        for index in range(copy_count):
            paths.append(source / original.stem / f"{index}.jpg")
            cv2.imwrite(str(paths[-1]), pixels, [cv2.IMWRITE_JPEG_QUALITY, 95 - index])
    with Study.create(directory / "study") as study:
        Study.create(directory / "other").close()
        for label, work in (
            ("import, Python", partial(study.import_shots, source)),
            ("the same import again", partial(study.import_shots, source)),
            ("reprocess, Python", study.reprocess),
            ("import, command", partial(run_station, "import", directory / "other", source)),
            ("reprocess, command", partial(run_station, "reprocess", directory / "other")),
        ):
            floor_s, elapsed_s = measure_decoding_time(paths), measure_best_time(work, 1)
            print_figure(
                f"{len(paths)} JPEGs of {LONDON_SIDE}²: {label}",
                f"{elapsed_s:.2f} s, {elapsed_s / floor_s:.1f}× decoding",
            )
        face_count = sum(shot.eyes("visible") is not None for shot in study.shots())
        print_figure("  faces found", f"{face_count} of {len(paths)}")


def benchmark_decoders():
    counts = cv2.resize(decode_image(REAL_DATA / "thermal-raw" / "face.png"), (640, 480))
    celsius = np.interp(counts, (counts.min(), counts.max()), (22, 35)).astype(np.float32)
    tiff, text = io.BytesIO(), io.BytesIO()
    tifffile.imwrite(tiff, celsius, compression="zlib")
    np.savetxt(text, celsius, "%.2f", ",")
    jet = encode_png(colormaps["jet"]((celsius - 22) / 13, bytes=True)[..., :3])
    flir = (REAL_DATA / "formats" / "flir_example.jpg").read_bytes()
    for label, data, peer_name, decode_with_peer in (
        ("FLIR JPEG, 240×320", flir, "flyr", lambda file: flyr.unpack(file).kelvin),
        ("float TIFF, 640×480", tiff.getvalue(), "tifffile", tifffile.imread),
        ("CSV, 640×480", text.getvalue(), "numpy.loadtxt", partial(np.loadtxt, delimiter=",")),
        ("jet PNG, 640×480", jet, "decoding the picture", lambda file: decode_image(file.read())),
    ):
        own_s = measure_best_time(partial(decode_file, "thermal", data))
        peer_s = measure_best_time(
            lambda decode=decode_with_peer, data=data: decode(io.BytesIO(data))
        )
        print_figure(f"decode {label}", f"{1000 * own_s:.0f} ms, {own_s / peer_s:.1f}× {peer_name}")
    frame = enlarge_portrait(read_portrait_rows(1)[0], SIZE_12_MP)
    png = encode_png(frame)
    for label, work, peer in (
        ("encode", partial(encode_png, frame), partial(cv2.imencode, ".png", frame)),
        ("decode", partial(decode_image, png), partial(cv2.imdecode, np.frombuffer(png, "u1"), -1)),
    ):
        ratio = measure_best_time(work, 3) / measure_best_time(peer, 3)
        print_figure(f"{label} a 12-megapixel PNG", f"{ratio:.2f}× OpenCV")
    size_ratio = len(png) / len(cv2.imencode(".png", frame)[1])
    print_figure("  its size", f"{size_ratio:.2f}× OpenCV's")
    portrait = cv2.imread(str(min((REAL_DATA / "london").rglob("*.jpg"))))
    jpeg = cv2.imencode(".jpg", cv2.resize(portrait, (6000, 4000)))[1].tobytes()
    ratio = measure_best_time(
        partial(decode_frame, jpeg, "portrait", reduction=8)
    ) / measure_best_time(partial(decode_image, jpeg))
    print_figure("decode a 24-megapixel JPEG at 1/8", f"{ratio:.2f}× the full size")


def benchmark_rosters(directory):
    for count in (488, 4880):
        rows = [(f"{n:05}", f"Person {n}", "all", 18 + n % 50) for n in range(count)]
        save_csv(directory / "roster.csv", ("id", "name", "scopes", "age"), rows)
        Study.create(study := directory / f"roster{count}").close()
        import_roster = partial(run_station, "roster", "import", study, directory / "roster.csv")
        wall_s = measure_best_time(import_roster, 1)
        print_figure(f"roster import, {count} subjects", f"{wall_s:.2f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--copies", type=int, default=1, help="of each of the 102 portraits")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        if REAL_DATA.is_dir():
            benchmark_directory_import(Path(name), options.copies)
            benchmark_decoders()
        else:
            print_figure("images", f"skipped: {REAL_DATA} is missing")
        benchmark_rosters(Path(name))


if __name__ == "__main__":
    main()
