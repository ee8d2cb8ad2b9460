import numpy as np

from station.exchange.exporting.scores import ScoreMatrix, write_scores


def test_write_scores_negates_distances_with_failures_lowest(tmp_path):
    path = tmp_path / "scores.csv"
    distances = np.array([[0.5, -2.0], [np.inf, np.nan]])
    write_scores(path, [ScoreMatrix(["p1", "p2"], ["007", "=b"], ["007", "=b"], distances)])
    assert path.read_text().splitlines() == [
        "probe_template_id,probe_subject_id,bio_ref_subject_id,score",
        *("p1,007,007,-0.5", "p1,007,'=b,2.0", "p2,'=b,007,-inf", "p2,'=b,'=b,-inf"),
    ]
