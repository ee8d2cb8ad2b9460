import pytest

from station.errors import StationError
from station.exchange.exporting.exporter import EmptyExportError, format_exclusions
from station.exchange.selection import Selection
from tests.support.exports import DETECTED_EYES, capture_shot
from tests.support.records import enrol_subject


def test_export_mistyped_condition_or_tag_is_refused(two_week_study, export_path):
    with pytest.raises(StationError, match=r"condition 'FB-ML'.*FA-LF, FB-LM"):
        two_week_study.export(export_path, selection=Selection(conditions=["fa_lf", "FB-ML"]))
    with pytest.raises(StationError, match="tag 'train'"):
        two_week_study.export(export_path, selection=Selection(tags="train"))
    assert not export_path.exists()


def test_format_exclusions_single_image_is_not_called_shot(empty_study, export_path):
    enrol_subject(empty_study.record, "a")
    capture_shot(empty_study.record, "a", eyes={"visible": DETECTED_EYES["visible"]})
    result = empty_study.export(export_path, "bob")
    assert result.shots == 1
    assert format_exclusions(result.left_out) == ["Left out 1 thermal images (no face found) of: a"]


def test_export_empty_subject_filter_exports_nobody(two_week_study, export_path):
    with pytest.raises(EmptyExportError, match="no shot is selected"):
        two_week_study.export(export_path, selection=Selection(subjects=[]))


@pytest.mark.parametrize(
    ("export_format", "options", "message"),
    [
        ("zip", {}, "Unknown export format 'zip'"),
        ("csu", {"covariates": "age"}, "cannot store covariates"),
        ("npz", {"covariates": "height"}, "covariate 'height'.*age"),
        ("folder", {"pseudonymise": " "}, "Invalid recipient"),
        ("folder", {"pseudonymise": True}, "Invalid recipient"),
        ("folder", {"splits": {"train": 1}}, "Use imagefolder"),
        ("imagefolder", {"splits": {"train": 0.8, "tset": 0.2}}, "Unknown split 'tset'"),
        ("imagefolder", {"splits": {"train": 80, "test": 20}}, "add up to 1"),
        ("imagefolder", {"splits": {"train": 0.6, "validation": 0.2, "test": 0.2}}, "2 subjects"),
        ("imagefolder", {"temperature_range_c": (40, 20)}, "Invalid temperature range"),
    ],
)
def test_export_invalid_option_names_cause_and_writes_nothing(
    two_week_study, export_path, export_format, options, message
):
    with pytest.raises(StationError, match=message):
        two_week_study.export(export_path, export_format, **options)
    assert list(export_path.parent.glob("*")) == two_week_study.record.exports.list_exports() == []
