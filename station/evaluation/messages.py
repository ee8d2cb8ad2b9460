"""An evaluation's counts, settings and exceptions as text, for the terminal and the report."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from sessions.text import format_truncated_list
from station.evaluation.results import Result, ShotException

_OVERLAPS = {
    "none": "disjoint from the gallery, as in paper A",
    "subjects": "shares subjects, but no image, with the gallery",
    "images": "includes gallery images",
}


def format_range(values: Iterable[int]) -> str:
    ordered = sorted(values)
    return "–".join(dict.fromkeys(f"{end:,}" for end in (ordered[0], ordered[-1])))


def format_settings(result: Result) -> str:
    """Return every setting of one result."""
    parts = [f"{name}: {_format_method(options)}" for name, options in _iter_methods(result)]
    if "fusion" in result.settings:
        parts.append("{fusion}, {scaling} scaling".format_map(result.settings))
    return "; ".join(parts)


def format_training(results: Iterable[Result]) -> str:
    """Return a sentence that names the training sets, or "" if nothing was trained."""
    sources = dict.fromkeys(
        f"{result.training}, as in paper B"
        if result.training.startswith(("the gallery", "part of the gallery", "gallery"))
        else f"{result.training} ({_OVERLAPS[result.training_overlap]})"
        for result in results
        if result.training_images
    )
    return f"Trained on {'; or on '.join(sources)}." if sources else ""


def format_setup(results: Sequence[Result]) -> str:
    """Return a paragraph with the counts, matcher settings and training sizes of `results`."""
    text = (
        f"Gallery: {format_range(result.gallery for result in results)} images of "
        f"{format_range(result.gallery_subjects for result in results)} subjects. "
        f"Probes: {format_range(result.probes for result in results)}."
    )
    if folded := [result for result in results if result.folds > 1]:
        text += (
            " In folds, each probe is ranked among the subjects of its own fold: at most "
            f"{max(result.ranked_subjects for result in folded):,}."
        )
    modalities_by_method: dict[str, dict[str, None]] = {}
    for result in results:
        for name, options in _iter_methods(result):
            method = _format_method(options, include_variant=False)
            modalities_by_method.setdefault(method, {})[name.split()[0]] = None
    methods = [f"{method} ({', '.join(names)})" for method, names in modalities_by_method.items()]
    text += f" Matcher: {'; '.join(methods)}."
    scalings: dict[object, dict[str, None]] = {}
    for result in results:
        if "fusion" in result.settings:
            scalings.setdefault(result.settings["scaling"], {})[str(result.settings["fusion"])] = (
                None
            )
    for scaling, rules in scalings.items():
        scale = "a fixed scale" if scaling == "fixed" else "each probe's own scale"
        text += f" Fusion: {', '.join(rules) if len(rules) < 4 else 'each rule'}, on {scale}."
    trained = [result for result in results if result.training_images]
    for training in dict.fromkeys(result.training for result in trained):
        counts = (result.training_images for result in trained if result.training == training)
        text += f" Trained on {training} ({format_range(counts)} images)."
    if seen_count := max(result.probes_seen for result in results):
        text += (
            f" {seen_count:,} probe(s) are also training or gallery images: this inflates rates."
        )
    return text


def format_exceptions(
    exceptions: Sequence[ShotException], max_count: int, full_list_hint: str
) -> Iterator[str]:
    """Yield a sentence for each role and reason, listing at most `max_count` shots."""
    groups: dict[str, list[str]] = {}
    for exception in exceptions:
        groups.setdefault(f"{exception.role} shot(s), {exception.reason}", []).append(
            f"{exception.subject} week {exception.week} {exception.condition}"
        )
    for kind, shots in groups.items():
        hint = f" ({full_list_hint})" if len(shots) > max_count else ""
        yield f"{len(shots):,} {kind}. {format_truncated_list(shots, max_count, '; ')}{hint}."


def _iter_methods(result: Result) -> Iterator[tuple[str, Mapping[str, Any]]]:
    return ((name, item) for name, item in result.settings.items() if isinstance(item, Mapping))


def _format_method(options: Mapping[str, Any], include_variant: bool = True) -> str:
    """Format a method. Its variant is what designs vary: dropped eigenvectors and moved eyes."""
    if "score_file" in options:
        return f"scores from {options['score_file']}"
    words = [options["matcher"], options["distance"]]
    if options["matcher"] == "csu" and "equalise" in options:
        words.append("equalised" if options["equalise"] else "not equalised")
    if crop := options.get("crop"):
        words.append("{}×{} {}".format(*crop["size"], "colour" if crop["colour"] else "grey"))
    keys = ["keep", "version", "projection"] + ["drop_leading", "drop_trailing"] * include_variant
    words += [f"{key} {options[key]}" for key in keys if options.get(key)]
    if include_variant and "eye_seed" in options:
        words.append("eyes moved")
    return ", ".join(words)
