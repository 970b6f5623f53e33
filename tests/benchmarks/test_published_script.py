import published
import pytest
from sklearn.datasets import load_iris


@pytest.fixture
def iris_text():
    header = ["@relation iris", *(f"@attribute {name} numeric" for name in "abcd")]
    rows = [",".join(map(str, [*x, k])) for x, k in zip(*load_iris(return_X_y=True), strict=True)]
    return "\n".join([*header, "@attribute kind {0,1,2}", "@data", *rows])


def test_oc1_comes_near_its_published_result_on_iris(tmp_path, capsys, iris_text):
    (tmp_path / "iris.arff").write_text(iris_text)
    published.main([str(tmp_path)])
    name, accuracy, leaves, *theirs = capsys.readouterr().out.splitlines()[-1].split()
    assert (name, theirs) == ("iris", ["94.7", "3.1"])
    assert abs(float(accuracy) - 94.7) < 1.5
    assert 3 <= float(leaves) < 5


def test_a_folder_without_the_right_data_is_reported(tmp_path, iris_text):
    with pytest.raises(SystemExit, match="has no ARFF file of breast-w"):
        published.main([str(tmp_path)])
    (tmp_path / "letter.arff").write_text(iris_text)
    with pytest.raises(SystemExit, match="letter has 150 rows"):
        published.main([str(tmp_path)])
