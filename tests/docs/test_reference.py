"""The generated reference is complete, and states the defaults that the code has."""

import inspect
import re
from operator import attrgetter
from typing import get_args
from unittest.mock import patch

import command_pages
import config_pages
import pytest
import python_pages
from docstrings import Docstring, as_markdown, field_descriptions

from widedeep import api, serving
from widedeep.cli.main import COMMANDS
from widedeep.config import FEATURE_CONFIGS, Config, Section, defaults
from widedeep.config.feature_columns import FEATURE_COLUMNS
from widedeep.core import TASKS


def sections_in(annotation):
    """The config's classes that a field may hold, at any depth."""
    for each in get_args(annotation):
        yield from sections_in(each)
    if inspect.isclass(annotation) and issubclass(annotation, Section):
        yield annotation
        for field in annotation.model_fields.values():
            yield from sections_in(field.annotation)


def own(registry):
    """Other tests register types of their own."""
    return {name: cls for name, cls in registry.items() if cls.__module__.startswith("widedeep.")}


@pytest.fixture(scope="module")
def config_text():
    with patch.dict(FEATURE_CONFIGS, own(FEATURE_CONFIGS), clear=True):
        return config_pages.pages()


def entry(page, key):
    """What a page says under a key's heading, on one line."""
    found = re.search(rf"^##+ \S*\b{re.escape(key)} {{.*\n(?s:(.*?)){{ \.facts }}", page, re.M)
    assert found, f"{key} has no heading"
    return " ".join(found[1].split())


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_and_each_of_its_flags_are_described(command):
    page = command_pages.pages()[f"{command}.md"]
    assert re.match(rf"# widedeep {command}\n\n\w.*\.\n\n```sh\nwidedeep {command} ", page)
    rows = dict(re.findall(r"^\| `--(\w+)`.* \| (.*) \|$", page, re.M))
    assert list(rows) == list(command_pages.flags_of(command))
    assert [name for name, meaning in rows.items() if not meaning.strip()] == []


def test_a_flags_row_has_its_type_and_default():
    page = command_pages.pages()["evaluate.md"]
    rows = {name: rest for name, *rest in re.findall(r"`--(\w+)`{.*?} \|(.*?)\|(.*?)\|", page)}
    assert rows["model"] == [" text ", " **required** "]
    assert rows["k"] == [" integer ", " `10` "]
    assert rows["sampled_negatives"] == [" number ", "  "]
    assert rows["importance"] == [" switch ", " off "]
    assert rows["slice"] == [" text, repeatable ", "  "]
    assert "widedeep evaluate --model MODEL --data DATA [flags]" in page


@pytest.mark.parametrize("command", COMMANDS)
def test_each_flag_is_a_keyword_with_the_same_default(command):
    keywords = inspect.signature(getattr(api, command_pages.function_name(command))).parameters
    for name, flag in command_pages.flags_of(command).items():
        if name == "json":  # a function prints nothing
            continue
        assert name in keywords
        if not flag.required:
            assert (flag.default or None) == (keywords[name].default or None), name


def test_every_public_name_and_method_is_described():
    text = "".join(python_pages.pages().values())
    names = {f"api.{name}": getattr(api, name) for name in api.__all__}
    names |= {f"serving.{n}": getattr(serving, n) for n in serving.__all__ if n not in api.__all__}
    for cls in filter(inspect.isclass, list(names.values())):
        members = python_pages.members_of(cls).items()
        names |= {f"{cls.__name__}.{name}": each for name, each in members if callable(each)}
    assert {"Client.rank", "Model.explain", "WideDeepRegressor.fit", "Config.load"} <= names.keys()
    headings = set(re.findall(r"^##+ (\S+)", text, re.M))
    assert {*names, "api.keras", "data.spark.register", "Slice", "Schema"} - headings == set()
    assert [name for name, thing in names.items() if not Docstring.of(thing).text] == []


def test_a_docstring_names_no_argument_that_its_function_lacks():
    things = [thing for page in python_pages.public_names().values() for thing in page.values()]
    for cls in filter(inspect.isclass, list(things)):
        things += filter(callable, python_pages.members_of(cls).values())
    for thing in things:
        if described := Docstring.of(thing).entries("Args"):
            assert described.keys() <= inspect.signature(thing).parameters.keys(), thing


def test_a_function_shows_its_signature_and_links_to_its_result():
    page = python_pages.pages()["functions.md"]
    text = page[page.index("## api.recommend") : page.index("## api.rollback")]
    assert "api.recommend(*, model, events, output, users=None, k=10, raw=False, set=())" in text
    assert '`k` <span class="type">int</span>\n:   How many items each user gets' in text
    assert "[Recommendations](results.md#api.Recommendations)" in text


def test_every_config_key_is_described(config_text):
    sections = {
        *sections_in(Config),
        *own(FEATURE_CONFIGS).values(),
        *own(FEATURE_COLUMNS).values(),
    }
    assert len(sections) > 20
    text = "".join(config_text.values())
    for section in sections:
        descriptions = field_descriptions(section)
        for key, field in section.model_fields.items():
            meaning, _, chosen = descriptions[key].partition("\n\nDefault: ")
            assert meaning, f"{section.__name__}.{key} has no docstring"
            assert as_markdown(meaning).partition("\n")[0] in text, key
            assert not chosen or field.default is None, f"{key} states another default than its own"


@pytest.mark.parametrize("name", own(FEATURE_CONFIGS))
def test_a_feature_type_lists_its_own_keys(config_text, name):
    listed = re.findall(r"^## features\.NAME\.(\w+)", config_text[f"features-{name}.md"], re.M)
    refused = {"identity_buckets"} if name == "text" else set()
    assert set(listed) == FEATURE_CONFIGS[name].model_fields.keys() - refused


@pytest.mark.parametrize(
    ("page", "key", "facts"),
    [
        ("data", "memory_mb", "**Takes** an integer, at least 512. <br>**Default:** `1024`"),
        ("data", "seed", "**Takes** an integer, at least 0. <br>**Default:** `0`"),
        ("data", "trim", "**Takes** `true` or `false`. <br>**Default:** `true`"),
        ("crosses", "side", '**Takes** `"both"`, `"wide"` or `"deep"`. <br>**Default:** `"wide"`'),
        ("crosses", "features", "a list of texts (at least 2 of them). <br>**Required.**"),
        ("model", "dropout", "**Takes** a number, at least 0 and below 1. <br>**Default:** 0.1;"),
        ("model", "hidden_units", "**Takes** a list of integers, each above 0."),
        ("features-date", "kind", '**Takes** `"int64"`. <br>**Default:** Inferred'),
        ("train", "max_steps", "**Default:** Not set."),
    ],
)
def test_a_key_shows_its_values_and_default(config_text, page, key, facts):
    assert facts in entry(config_text[f"{page}.md"], key)


def test_every_loss_is_described(config_text):
    text = entry(config_text["label.md"], "loss")
    assert all(f"`{loss}`" in text for task in own(TASKS).values() for loss in task.losses)


PLAIN = {"label": {"column": "y"}, "features": {"item": {"type": "categorical"}}}
HISTORY = {"type": "categorical", "list": True, "attend_to": "item"}
ATTENDS = PLAIN | {"features": PLAIN["features"] | {"history": HISTORY}}
EVENTS = ATTENDS | {"events": {"user": "user", "item": "item", "time": "at"}}
CLASSES = PLAIN | {"label": {"column": "y", "classes": ["a", "b", "c"]}}


@pytest.mark.parametrize(
    ("values", "rows", "key", "sentence"),
    [
        (PLAIN, 5_000, "train.batch_size", " {} for up to 5,000 rows"),
        (PLAIN, 20_000, "train.batch_size", " {} for up to 20,000"),
        (PLAIN, 200_000, "train.batch_size", " {} for up to 200,000"),
        (PLAIN, 200_001, "train.batch_size", " {} for more"),
        (PLAIN, 5_001, "train.patience", "**Default:** {};"),
        (PLAIN, 5_000, "train.patience", " {} for up to 5,000 rows"),
        (EVENTS, 9_000, "train.patience", " {} for a recommender"),
        (PLAIN, 5_001, "train.stop_rise", "**Default:** {};"),
        (PLAIN, 5_000, "train.stop_rise", " {} for up to 5,000 rows"),
        (ATTENDS, 200_001, "train.stop_rise", "may stall, it is {} for a large table"),
        (PLAIN, 1_638_400, "train.min_gain", "every half epoch, it is {}."),
        (PLAIN, 100, "train.validate_every", "from {} to"),
        (PLAIN, 10**8, "train.validate_every", "to {} steps"),
        (PLAIN, 9_000, "train.average_steps", "**Default:** {}."),
        (PLAIN, 200_000, "model.hidden_units", "**Default:** `{}`;"),
        (PLAIN, 200_001, "model.hidden_units", "`{}` for a large table"),
        (PLAIN, 200_000, "model.embedding_dim", "**Default:** {};"),
        (PLAIN, 200_001, "model.embedding_dim", " {} for a large table"),
        (ATTENDS, 9_000, "model.embedding_dim", " {} for a model with `attend_to`"),
        (PLAIN, 200_000, "model.dropout", "**Default:** {};"),
        (PLAIN, 200_001, "model.dropout", " {} for a large table"),
        (EVENTS, 9_000, "model.dropout", " {} for a recommender"),
        (EVENTS, 9_000, "events.softmax_items", "**Default:** {}."),
        (EVENTS, 9_000, "events.shortlist", "**Default:** {}."),
        (PLAIN, 9_000, "train.wide.optimizer", "`{}` for `wide`"),
        (PLAIN, 9_000, "train.deep.optimizer", "`{}` for `deep`"),
        (PLAIN, 9_000, "train.embeddings.optimizer", "`{}` for `embeddings`"),
        (PLAIN, 200_001, "train.wide.learning_rate", "For `wide` it is {},"),
        (EVENTS, 9_000, "train.wide.learning_rate", "trials. A recommender has {}."),
        (PLAIN, 9_000, "train.deep.learning_rate", "For `deep` it is {}."),
        (EVENTS, 9_000, "train.deep.learning_rate", "A recommender has {}, and"),
        (PLAIN, 9_000, "train.embeddings.learning_rate", "For `embeddings` it is {}."),
        (ATTENDS, 9_000, "train.embeddings.learning_rate", " {} for a model with `attend_to`"),
        (CLASSES, 5_000, "train.deep.weight_decay", "For `deep` it is {} if"),
        (ATTENDS, 9_000, "train.embeddings.weight_decay", "`attend_to`, it is {},"),
        (PLAIN, 9_000, "train.wide.initial_accumulator", "**Default:** {};"),
    ],
)
def test_a_default_that_the_data_decides_is_stated(config_text, values, rows, key, sentence):
    chosen = defaults.choose_settings(Config.from_dict(values), rows, 0, {"item": range(1001)})
    value, (section, *inner) = attrgetter(key)(chosen), key.split(".")
    if isinstance(value, int | float):
        value = f"{value:,g}"
    page = config_text["optimizers.md" if inner[1:] else f"{section}.md"]
    stated = sentence.format(list(value) if isinstance(value, tuple) else value)
    assert stated in entry(page, inner[-1])


def test_examples_become_code_and_prose_stays_text():
    text = "Reads <NA> with --set.\n\n    api.load('m')\n\nx = f(1)\n\nwidedeep init --data `a`"
    assert as_markdown(text) == (
        "Reads &lt;NA> with `--set`.\n\n```python\napi.load('m')\n\nx = f(1)\n```\n\n"
        "```sh\nwidedeep init --data `a`\n```"
    )


def test_every_argument_and_field_is_described():
    text = "".join(python_pages.pages().values())
    assert len(re.findall(r"^`\w+`.*\n:   \w", text, re.M)) > 400
    assert re.findall(r"^`(\w+)`.*\n:   &nbsp;", text, re.M) == []
