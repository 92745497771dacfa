"""The example notebook, and the API's manners, in real Jupyter kernels."""

import json
import os
import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import nbformat
import numpy as np
import pytest
from nbclient import NotebookClient
from scipy.special import logit

EXAMPLE = Path(__file__).parents[2] / "examples" / "census.ipynb"
# Under pytest's variable, a kernel would not show what C++ code prints.
UNSET = ("PYTEST_CURRENT_TEST", "TF_CPP_MIN_LOG_LEVEL", "TF_ENABLE_ONEDNN_OPTS")
# What the example leaves out, and a notebook must show as tidily.
MORE_CELLS = {
    "tune": "tuned = api.tune(train=train[:2000], label='income', set={'model.members': 1}, "
    "model_dir='out/notebook/tuned', trials=3)",
    "embeddings": "model.embeddings('occupation')",
}


def code_cells():
    return [cell for cell in nbformat.read(EXAMPLE, 4).cells if cell.cell_type == "code"]


@contextmanager
def kernel(folder):
    """Yields a function that runs a cell, and returns its outputs."""
    notebook = nbformat.v4.new_notebook()
    client = NotebookClient(notebook, timeout=600, startup_timeout=600, kernel_name="python3")
    environment = {name: value for name, value in os.environ.items() if name not in UNSET}

    def run(source, fails=False):
        tags = ["raises-exception"] if fails else []
        notebook.cells.append(cell := nbformat.v4.new_code_cell(source, metadata={"tags": tags}))
        return client.execute_cell(cell, len(notebook.cells) - 1).outputs

    with client.setup_kernel(cwd=folder, env=environment | {"IPYTHONDIR": str(folder / "ipython")}):
        yield run


def printed(outputs, stream="stdout"):
    lines = "".join(each.text for each in outputs if each.get("name") == stream).splitlines()
    return [line for line in lines if "Matplotlib is building the font cache" not in line]


def shown(outputs, kind="text/html"):
    return [each.data[kind] for each in outputs if kind in each.get("data", {})]


def value(run, expression):
    return json.loads(printed(run(f"import json; print(json.dumps({expression}))"))[0])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("notebook")


@pytest.fixture(scope="module")
def example_kernel(folder):
    with kernel(folder) as run:
        yield run


@pytest.fixture(scope="module")
def passes(example_kernel):
    """The example's outputs by cell, from running all of it and then `MORE_CELLS`, twice."""
    cells = {cell.id: cell.source for cell in code_cells()} | MORE_CELLS
    return [{name: example_kernel(source) for name, source in cells.items()} for _ in range(2)]


def test_the_example_is_stored_with_the_tidy_outputs_of_one_run():
    """If this fails, run `python examples/refresh_notebook.py`."""
    nbformat.validate(notebook := nbformat.read(EXAMPLE, 4))
    cells = code_cells()
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    assert all(cell.outputs for cell in cells)
    outputs = [output for cell in cells for output in cell.outputs]
    assert "error" not in {output.output_type for output in outputs}
    assert printed(outputs, "stderr") == []
    text = "\n".join([*printed(outputs), *shown(outputs), *shown(outputs, "text/plain")])
    text = re.sub(r'src="data:[^"]*"', "", text)
    assert re.findall(r"""(?:^|[\s'"(>=])(?:/[\w.-]+/|[A-Z]:\\)\S*""", text) == []
    assert not re.search("<progress|\r|\x1b|:tensorflow:", text)
    assert "widgets" not in notebook.metadata and EXAMPLE.stat().st_size < 500_000


@pytest.mark.system
def test_the_example_serves_and_explains_the_model_that_it_trained(passes, example_kernel):
    scores = value(example_kernel, "scores['probability'].tolist()")
    served = value(example_kernel, "served['probabilities'][:, 1].tolist()")
    sums = value(example_kernel, "contributions.sum(axis=1).tolist()")
    assert np.ptp(scores) > 0.1
    np.testing.assert_allclose(served, scores, atol=1e-6)
    np.testing.assert_allclose(sums, logit(scores), atol=0.01)
    assert value(example_kernel, "evaluation.metrics['auc']") > 0.92
    assert value(example_kernel, "len(tuned.trials)") == 3


@pytest.mark.system
def test_the_example_shows_progress_and_results_and_no_noise(passes, example_kernel):
    auc = value(example_kernel, "evaluation.metrics['auc']")
    for outputs in passes:
        everything = [each for cell in outputs.values() for each in cell]
        assert printed(everything, "stderr") == []
        assert not any(":tensorflow:" in line for line in printed(everything))
        lines = printed(outputs["train"])
        assert len(set(lines)) == len(lines)
        assert "Training on the CPU." in lines
        bar, model = shown(outputs["train"])
        assert re.search(r"<progress.* Epoch [\d.]+, .*validation loss 0\.\d+", bar)
        assert "Model of income" in model
        [evaluation] = shown(outputs["evaluate"])
        assert f"{auc:.4f}" in evaluation and 'alt="ROC"' in evaluation
        assert not any("<progress" in each for each in shown(outputs["tune"]))
        # The displays before it have left matplotlib's inline backend working.
        assert len(shown(outputs["explain"], "image/png")) == 1
        assert "Exec-managerial" in shown(outputs["embeddings"], "text/plain")[0]
    trials = [re.match(r"Trial (\d)\b", line) for line in printed(passes[0]["tune"])]
    assert [found[1] for found in trials if found][:3] == ["0", "1", "2"]
    assert shown(example_kernel("trained")) == [model]


@pytest.mark.system
def test_an_interrupted_cell_checkpoints_and_says_how_to_resume(passes, example_kernel):
    example_kernel("""
import keras, os, signal
keys = {"model.members": 1, "model.auto_crosses": False, "train.wide.learning_rate": 0.1}
keys["train.max_steps"] = 96
options = dict(train=train[:4000], label="income", model_dir="cut", set=keys)
button = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: os.kill(os.getpid(), signal.SIGINT))
""")
    error = example_kernel("api.train(**options, callbacks=[button])", fails=True)[-1]
    step = re.search(r"checkpoint at step (\d+)", error.evalue)[1]
    assert "if it has no --overwrite (in Python, overwrite=True)" in error.evalue
    assert f"Resuming from step {step}." in printed(example_kernel("api.train(**options);"))


@pytest.mark.system
def test_serving_again_on_the_same_port_says_what_to_do(passes, example_kernel):
    example_kernel("first = api.serve(model_base_path='out/notebook/export', port=0)")
    again = "api.serve(model_base_path='out/notebook/export', port=int(first.target.split(':')[1]))"
    assert "call its stop() first" in "".join(example_kernel(again, fails=True)[-1].traceback)
    example_kernel(f"first.stop(); {again}.stop()")


@pytest.mark.system
@pytest.mark.parametrize(
    "first",
    [
        "api.load('out/notebook/export').evaluate('out/notebook/census/test.csv.gz')",
        "api.serve(model_base_path='out/notebook/export', port=0).stop()",
    ],
    ids=["C library", "server"],
)
def test_tensorflow_starts_silently_whatever_is_called_first(passes, folder, first):
    with kernel(folder) as run:
        outputs = run(f"from widedeep import api; {first};")
        # What is written to the descriptor arrives late, but in order.
        outputs += run("import os, time; os.write(2, b'end\\n'); time.sleep(1)")
    assert printed(outputs, "stderr") == ["end"]


LOG_AND_TRAIN = """
from widedeep.core import logger
from widedeep.trainer.monitors.displays import training_display
logger.info("news"); logger.warning("trouble")
with training_display(100, 10) as display:
    display.advance(25); display.validated(25, "<b>/auc 0.5")
"""
BAR = "Epoch 2.5, 0:00:00, <b>/auc 0.5"
LINE = "Epoch 2.5, step 25: <b>/auc 0.5"


@pytest.mark.slow
def test_each_line_shows_once_and_the_users_own_logging_is_obeyed(tmp_path):
    def seen(setup):
        outputs = run(setup + LOG_AND_TRAIN)
        bars = [re.sub(r":\d\d,", ":00,", bar) for bar in shown(outputs, "text/plain")]
        return printed(outputs), printed(outputs, "stderr"), bars

    with kernel(tmp_path) as run:
        run("import logging; log = logging.getLogger('widedeep'); log.setLevel('ERROR')")
        assert seen("") == ([], [], [])
        usual = (["news"], ["warning: trouble"], [BAR])
        assert seen("log.setLevel('INFO')") == usual
        assert "&lt;b&gt;/auc" in shown(run(LOG_AND_TRAIN))[0]
        assert seen("logging.basicConfig()") == usual
        assert seen("logging.root.addHandler(logging.FileHandler('log'))") == usual
        assert (tmp_path / "log").read_text() == "trouble\n"
        assert seen("log.setLevel('WARNING')") == ([], ["warning: trouble"], [])
        own = "log.setLevel('INFO'); log.addHandler(logging.StreamHandler())"
        assert seen(own) == ([], ["news", "trouble", LINE], [])


@pytest.mark.slow
def test_a_script_prints_only_warnings():
    done = subprocess.run([sys.executable, "-c", LOG_AND_TRAIN], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("", "trouble\n")
