"""Helpers for the tests of verification, backup and restore."""


def get_image_path(record, subject, modality="thermal"):
    return record.shots.list_shots(subject=subject)[0].images[modality].path


def flip_bit(path):
    data = path.read_bytes()
    path.write_bytes(bytes([data[0] ^ 1]) + data[1:])


def cancel_operation(done, total):
    raise KeyboardInterrupt
