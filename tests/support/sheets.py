"""Manifests, rosters and small image files for tests of import and export."""

import csv
import io
import zlib

import numpy as np
from PIL import Image

EYES = "20 30 44 30"


def generate_noise(seed, shape=(80, 64), dtype=np.uint8, top=256):
    return np.random.default_rng(seed).integers(0, top, shape).astype(dtype)


def encode_with_pillow(pixels, kind="PNG", **options):
    """Encode with Pillow, which is independent of the decoder under test."""
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, kind, **options)
    return file.getvalue()


def write_rows(path, rows):
    columns = list(dict.fromkeys(column for row in rows for column in row))
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, columns)
        writer.writeheader()
        writer.writerows(rows)
    return path


def read_rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def build_row(subject, week=1, condition="FA-LM", **cells):
    name = f"{subject.encode().hex()}-{week}-{condition.replace('|', '_')}.png"
    given = {"visible": name, "visible_eyes": EYES}
    return {"subject": subject, "week": week, "condition": condition} | given | cells


def write_manifest(directory, rows, name="manifest.csv"):
    """Write `rows`, creating each absent visible file from noise seeded by its name."""
    for each in rows:
        file = directory / each["visible"]
        if not file.exists() and "missing" not in file.name:
            file.write_bytes(encode_with_pillow(generate_noise(zlib.crc32(file.name.encode()))))
    return write_rows(directory / name, rows)


def encode_abs(points, valid):
    """Return a scan in the format of the Face Recognition Grand Challenge."""
    planes = np.where(valid, np.moveaxis(points, 2, 0), -999999.0)
    lines = [f"{valid.shape[0]} rows", f"{valid.shape[1]} columns", "pixels (flag X Y Z):"]
    lines.append(" ".join(map(str, valid.astype(int).ravel().tolist())))
    lines += [" ".join(f"{value:f}" for value in plane.ravel().tolist()) for plane in planes]
    return "".join(f"{line} \r\n" for line in lines).encode()


def read_directory_files(directory):
    paths = sorted(path for path in directory.rglob("*") if path.is_file())
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}
