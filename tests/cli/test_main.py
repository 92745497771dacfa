import os
import subprocess
import sys
import tomllib

import pytest

from widedeep.cli.main import COMMANDS, main


@pytest.mark.parametrize(
    ("arguments", "config", "message"),
    [
        ("--train nope.csv --label y", "", "nope.csv"),
        ("--train data.csv --label clickd", "", "Did you mean 'clicked'?"),
        ("--train data.csv --label clicked --eval nope.csv", "", "nope.csv"),
        ("--train data.csv --label clicked --export_dir data.csv", "", "no writable folder"),
        ("--train data.csv --label clicked --epochs 3", "", "does not support --epochs"),
        ("--train data.csv --label clicked --set train.epoch=3", "", "Did you mean 'epochs'?"),
        ("--train data.csv --config nope.toml", "", "nope.toml"),
        ("--train data.csv --config c.toml", "[label", "c.toml is not valid TOML"),
        ("--train data.csv --config c.toml", "[train]\nepochs = -1", "train.epochs: Input should"),
        ("--train data.csv --config c.toml", "[modle]", "Did you mean 'model'?"),
        (
            "--train data.csv --config c.toml",
            "[features.x]\ntype = 'numeric'\nhash_buckets = 5",
            "features.x: hash_buckets does not apply to a numeric feature",
        ),
        (
            "--train data.csv --config c.toml",
            "[features.x]\ntype = 'numeric'\n[[crosses]]\nfeatures = ['x', 'z']",
            "a cross uses 'z'",
        ),
    ],
)
def test_a_mistake_gets_one_message_and_leaves_nothing(
    tmp_path, monkeypatch, capsys, arguments, config, message
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data.csv").write_text("x,clicked\n" + "1.5,no\n2,yes\n" * 20)
    (tmp_path / "c.toml").write_text(f"[label]\ncolumn = 'clicked'\n{config}")
    assert main(["train", "--model_dir", "out/model", *arguments.split()]) == 2
    printed = capsys.readouterr()
    assert not printed.out
    assert printed.err.count("error: ") == 1
    assert message in printed.err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["c.toml", "data.csv"]


def test_help_needs_no_heavy_import():
    script = (
        "import sys; from widedeep.cli.main import COMMANDS, main;"
        "[main([name, '--help']) for name in COMMANDS];"
        "sys.exit(bool({'tensorflow', 'pandas', 'pyarrow'} & set(sys.modules)))"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 0
    assert all(f"widedeep {name} " in result.stdout for name in COMMANDS)


ESCAPES = "hue\x1b[2J,größe\x9b\u202e,y\n" + "a\x1b]0;t\x07,1,no\x1b[1m\nA\x1b]0;t\x07,2,yes\n" * 10


@pytest.mark.parametrize("label", ["y", "absent"])
def test_a_file_cannot_steer_the_terminal(tmp_path, capsys, label):
    (tmp_path / "t.csv").write_text(ESCAPES)
    main(["init", "--data", str(tmp_path / "t.csv"), "--label", label])
    printed = capsys.readouterr()
    assert "hue" in printed.err
    assert (printed.out + printed.err).replace("\n", "").isprintable()
    if label == "y":
        assert list(tomllib.loads(printed.out)["features"]) == ["hue\x1b[2J", "größe\x9b\u202e"]


@pytest.mark.slow
def test_an_ascii_terminal_gets_escapes_and_a_valid_config(tmp_path, widedeep_command):
    def run_cli(*arguments, **options):
        return subprocess.run(
            [widedeep_command, *arguments], capture_output=True, text=True, **options
        )

    (tmp_path / "t.csv").write_text("größe,y\n" + "Köln,no\n🙂,yes\nKöln,yes\n" * 20)
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONIOENCODING": "ascii"}}
    assert "K\\u00f6ln" in run_cli("inspect", "t.csv", **options).stdout
    config = run_cli(
        "init", "--data", "t.csv", "--label", "y", "--positive", "no", **options
    ).stdout
    assert list(tomllib.loads(config)["features"]) == ["größe"]
    assert tomllib.loads(config)["label"]["classes"] == ["yes", "no"]


@pytest.mark.system
def test_output_that_cannot_be_written_has_a_listed_status(widedeep_command):
    reader, closed_pipe = os.pipe()
    os.close(reader)
    options = {"env": os.environ | {"PYTHONUNBUFFERED": ""}, "stderr": subprocess.PIPE}
    for target, expected in (
        (closed_pipe, (1, b"")),
        ("/dev/full", (2, b"error: [Errno 28] No space left on device\n")),
    ):
        with open(target, "w") as stdout:
            result = subprocess.run([widedeep_command, "--version"], stdout=stdout, **options)
        assert (result.returncode, result.stderr) == expected
