"""benchmarks/cluster.py, at a tiny size."""

import cluster
import pytest

pytest.importorskip("distributed")


def test_the_stated_size_of_a_row_is_its_size_in_memory():
    frame = cluster.make_rows(50_000, 0)
    assert frame.memory_usage(deep=True).sum() / 50_000 == pytest.approx(
        cluster.BYTES_IN_A_ROW, 0.01
    )


def test_it_reports_each_process_at_both_sizes(tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "find_spec", lambda _: None)
    report = tmp_path / "report.md"
    options = ["--memory", 2000, "--size", 0.001, "--folder", tmp_path, "--markdown", report]
    cluster.main(list(map(str, options)))
    lines = [line for line in report.read_text().splitlines() if line.startswith("| otree")]
    small, large = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines)
    assert (small[1], large[1]) == ("2,454", "24,540")
    assert all(50 < float(peak) < 2000 for peak in (large[4], *large[5].split(", ")))
    assert float(large[6]) < float(small[6]) < 0.5
    assert [path.name for path in tmp_path.iterdir()] == ["report.md"]


def test_a_bad_option_is_named(capsys):
    with pytest.raises(SystemExit):
        cluster.main(["--size", "0"])
    assert "error: --size" in capsys.readouterr().err
