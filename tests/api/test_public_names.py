import inspect
import subprocess
import sys
import typing

import pytest

from widedeep import api

FUNCTIONS = ["convert", "evaluate", "example", "export", "init", "inspect", "predict", "promote"]
FUNCTIONS += ["import_estimator", "recommend"]


@pytest.mark.parametrize("name", [*FUNCTIONS, "drift", "rollback", "train", "versions"])
def test_a_functions_result_types_are_exported(name):
    returned = inspect.signature(getattr(api, name)).return_annotation
    for result in typing.get_args(returned) or [returned]:
        assert result.__name__ in api.__all__
        assert getattr(api, result.__name__) is result


def test_every_listed_name_exists():
    assert sorted(api._MODULES) == sorted(api.__all__)
    assert all(getattr(api, name).__name__ == name for name in api.__all__)


def test_serve_lists_its_arguments_and_refuses_others():
    parameters = inspect.signature(api.serve).parameters
    assert (parameters["port"].default, parameters["host"].default) == (8500, "127.0.0.1")
    with pytest.raises(TypeError, match="prot"):
        api.serve(model_base_path="export", prot=1)


@pytest.mark.slow
def test_functions_that_need_no_tensorflow_do_not_import_it():
    names = ", ".join(
        f"api.{name}" for name in [*FUNCTIONS, "drift", "rollback", "serve", "train", "versions"]
    )
    code = f"import sys; from widedeep import api; {names}; sys.exit('tensorflow' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
