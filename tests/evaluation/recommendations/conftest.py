import pytest

from widedeep import api


@pytest.fixture(scope="session")
def films(recommender):
    return api.load(recommender.export)


@pytest.fixture(scope="session")
def small_catalogue(recommender, tmp_path_factory):
    """The same model, which offers only the 22 films of one kind."""
    items = recommender.items[recommender.items["kind"] == "crime"]
    folder = tmp_path_factory.mktemp("crime")
    return api.export(model_dir=recommender.model_dir, export_dir=folder, items=items).export


@pytest.fixture(scope="session")
def film_files(recommender, tmp_path_factory):
    """The flags that name the model and its tables."""
    folder = tmp_path_factory.mktemp("films")
    tables = {"events": recommender.past, "data": recommender.later, "users": recommender.users}
    for name, table in tables.items():
        table.to_csv(folder / f"{name}.csv", index=False)
    return {"model": recommender.export} | {name: folder / f"{name}.csv" for name in tables}
