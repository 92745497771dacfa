import pytest

from widedeep import api
from widedeep.cli.main import main

TABLE = 'row id,"unit ""price"".net",年龄,same,y\n' + "".join(
    f"{n},{n % 7}.5,{n % 5},k,{'ab'[n % 2]}\n" for n in range(30)
)


@pytest.fixture
def table(tmp_path):
    (path := tmp_path / "t.csv").write_text(TABLE, encoding="utf-8")
    return path


def test_init_writes_a_commented_config_that_loads_back(table, tmp_path):
    result = api.init(
        data=table,
        label="y",
        output=tmp_path / "c.toml",
        categorical=["年龄"],
        set=["train.epochs=2", "data.missing=-", 'crosses=[{features=["年龄", "same"]}]'],
    )
    assert api.Config.load(tmp_path / "c.toml") == result.config
    assert list(result.config.features) == ['unit "price".net', "年龄", "same"]
    assert "# numbers from 0.5 to 6.5\n" in result.text
    assert "# 'row id' is left out: it is different in every row" in result.text


def test_init_prints_without_an_output(table, capsys):
    assert main(["init", "--data", str(table), "--label", "y"]) == 0
    assert '\nclasses = ["a", "b"]' in capsys.readouterr().out
    assert main(["init", "--data", str(table), "--label", "z"]) == 2
    assert "has no column 'z'" in capsys.readouterr().err


def test_init_replaces_only_what_it_wrote_and_nobody_edited(table, tmp_path):
    output = tmp_path / "c.toml"
    api.init(data=table, label="y", output=output)
    api.init(data=table, label="y", output=output, ignore=["年龄"])
    text = output.read_text(encoding="utf-8")
    assert "年龄" not in text
    output.write_text(text.replace("numeric", "categorical"), encoding="utf-8")
    for kept in (output, table):
        before = kept.read_bytes()
        with pytest.raises(api.WideDeepError, match="is not as init wrote it"):
            api.init(data=table, label="y", output=kept)
        assert kept.read_bytes() == before


def test_example_writes_census_and_spares_edits(tmp_path, capsys):
    assert main(["example", str(tmp_path / "census")]) == 0
    assert "widedeep train --train" in capsys.readouterr().out
    result = api.example(tmp_path / "census")
    assert [api.inspect(path).rows for path in (result.train, result.test)] == [32_561, 16_281]
    result.config.write_text("# mine")
    with pytest.raises(api.WideDeepError, match=r"census\.toml exists and differs"):
        api.example(tmp_path / "census")
    assert result.config.read_text() == "# mine"
