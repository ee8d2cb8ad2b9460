"""Loads a custom matcher from an entry point, an ONNX file or a Python object."""

import hashlib

import cv2
import numpy as np

from sessions.filesystem import translate_os_errors
from station.algorithms.imaging.types import Floats
from station.algorithms.matching.custom import CustomMatcher, MatcherError
from station.errors import StationError
from station.evaluation.matcher_settings import MatcherChoice, OnnxSettings, find_entry_points

MAX_ONNX_BYTES = 1 << 30


def load_matcher(choice: MatcherChoice) -> CustomMatcher:
    """Load any matcher but a built-in one.

    Raises:
        StationError: The entry point or file cannot be loaded, or is not a matcher.
    """
    if isinstance(choice, OnnxSettings):
        return _load_onnx(choice)
    if isinstance(choice, str):
        return _load_entry_point(choice)
    return choice if isinstance(choice, CustomMatcher) else CustomMatcher(choice)


def _load_entry_point(name: str) -> CustomMatcher:
    entry_point = find_entry_points()[name]
    try:
        model = entry_point.load()
        model = model() if isinstance(model, type) else model
    except Exception as error:
        raise MatcherError(
            f"The matcher {name} ({entry_point.value}) failed to load: {error!r:.300}. "
            "Reinstall its package."
        ) from error
    matcher = load_matcher(model)
    matcher.name = name
    if entry_point.dist and not matcher.version:
        matcher.version = entry_point.dist.version
    return matcher


def _load_onnx(settings: OnnxSettings) -> CustomMatcher:
    path = settings.onnx
    with translate_os_errors(path):
        is_too_large = path.stat().st_size > MAX_ONNX_BYTES
        data = b"" if is_too_large else path.read_bytes()
    if is_too_large:
        raise StationError(
            f"{path} is larger than {MAX_ONNX_BYTES >> 30} GiB. Use a smaller model."
        )
    try:
        network = cv2.dnn.readNetFromONNX(np.frombuffer(data, np.uint8))
    except cv2.error:
        network = None
    if network is None or network.empty():
        raise StationError(
            f"{path} is not an ONNX model that OpenCV {cv2.__version__} can read. Export it again "
            "as one file, with standard operators."
        )
    mean, std = np.array(settings.mean, np.float32), np.array(settings.std, np.float32)
    is_grey = settings.channels == "grey"
    if is_grey and max(mean.size, std.size) > 1:
        raise StationError(f"{path} has 'channels: grey'. Give one 'mean' and one 'std'.")

    def run_network(faces: Floats) -> Floats:
        faces = faces[..., None] if is_grey else faces
        batch = ((faces[..., ::-1] if settings.channels == "bgr" else faces) - mean) / std
        outputs = []
        # Most exported models fix the batch size at one.
        for face in batch.transpose(0, 3, 1, 2) if settings.layout == "nchw" else batch:
            network.setInput(np.ascontiguousarray(face[None]))
            outputs.append(network.forward().flatten())
        return np.array(outputs, np.float32)

    input_keys = settings.model_dump_json(exclude={"onnx"})
    matcher = CustomMatcher(
        run_network,
        name=settings.name or path.stem,
        crop_size=settings.crop_size,
        eye_positions=settings.eye_positions,
        colour=not is_grey,
        distance=settings.distance,
        version=hashlib.sha256(hashlib.sha256(data).digest() + input_keys.encode()).hexdigest()[
            :12
        ],
    )
    assert matcher.crop
    width, height = matcher.crop.size
    channel_count = 1 if is_grey else 3
    shape = (
        (channel_count, height, width)
        if settings.layout == "nchw"
        else (height, width, channel_count)
    )
    is_runnable = _accepts_input_shape(data, shape)
    try:
        run_network(np.zeros((1, *matcher.crop.shape), np.float32))
    except cv2.error:
        is_runnable = False
    if not is_runnable:
        raise StationError(
            f"{path} does not run on a {'×'.join(map(str, matcher.crop.size))} {settings.channels} "
            f"input in {settings.layout} layout. Correct its preset, crop_size, channels or layout."
        )
    return matcher


def _accepts_input_shape(model_data: bytes, shape: tuple[int, int, int]) -> bool:
    """Return whether the model declares an input of `shape` per face. OpenCV does not check it."""
    import onnx

    graph = onnx.load_from_string(model_data).graph
    weight_names = {tensor.name for tensor in graph.initializer}
    model_input = next(each for each in graph.input if each.name not in weight_names)
    sizes = [dimension.dim_value for dimension in model_input.type.tensor_type.shape.dim][1:]
    # A size that is not positive is variable.
    return all(size <= 0 or size == actual for size, actual in zip(sizes, shape, strict=False))
