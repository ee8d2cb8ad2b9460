from dataclasses import replace

from sessions.model import CaptureMetadata, FrameMetadata
from tests.support.exports import capture_shot
from tests.support.records import build_new_shot, enrol_subject


def test_datasheet_states_study_protocol_cameras_licence_and_citation(empty_study, export_path):
    (empty_study.path / "protocol.yaml").write_text(
        "lightings: {LF: {centre: 1}}\nprompts: {FB: Open your mouth | wide}\nshots: [FB-LF]\n"
    )
    (empty_study.path / "study.yaml").write_text(
        "title: Mouths\nlicense: CC BY-NC 4.0\ncitation: |\n  @misc{mouths,\n    year = 2026}\n"
    )
    record = empty_study.record
    enrol_subject(record, "a")
    shot = capture_shot(record, "a", 1, "FB-LF", lamps={"left": 0, "centre": 0.5})
    with record.shots.open_import_batch() as batch:
        images = {
            "thermal": replace(
                build_new_shot("a").images["thermal"], data=shot.images["thermal"].path.read_bytes()
            )
        }
        capture = CaptureMetadata(frames={"thermal": FrameMetadata("Lepton")})
        batch.add_shot(build_new_shot("a", 2, "FB-LF", images=images, capture=capture))
    empty_study.export(export_path)
    lines = (export_path / "DATASHEET.md").read_text("utf-8").splitlines()
    assert lines[0] == "# Mouths"
    assert {
        "| FB-LF | 1 | Open your mouth \\| wide | centre 50% |",
        "| FB-LF | 1 | not recorded | not recorded |",
        "| thermal | A35 | 1 | 32×40 | 12 | 1 |",
        "| thermal | Lepton | 1 | 64×48 |  | 0 |",
        "CC BY-NC 4.0",
        "    @misc{mouths,",
    } <= set(lines)
    assert not [line for line in lines if "smil" in line]
