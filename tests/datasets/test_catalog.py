import pytest

import genai_nb as gn
from genai_nb.exceptions import InvalidInput, NotFound
from genai_nb.genai import datasets


def names(**search):
    return [dataset.name for dataset in datasets.search_datasets(**search)]


def test_the_names_are_at_all_three_paths():
    for name in set(datasets.__all__) - {"DatasetDiff"}:
        assert getattr(gn, name) is getattr(gn.genai, name) is getattr(datasets, name)


def test_search_filters_and_orders():
    gn.create_dataset("退款", tags={"team": "a"}).merge_records([{"inputs": {"q": 1}}])
    gn.create_dataset("it's", tags={"team": "b"})
    assert names() == ["it's", "退款"]
    assert names(filter_string="name = 'it''s' OR tags.team = 'z'") == ["it's"]
    assert names(filter_string="record_count > 0 AND name LIKE '退%'") == ["退款"]
    assert names(order_by=["tags.team ASC"], max_results=1) == ["退款"]
    with pytest.raises(InvalidInput, match="not a key of datasets"):
        names(filter_string="size = 1")


def test_a_name_belongs_to_an_experiment():
    first = gn.create_dataset("d")
    other = gn.set_experiment("other").experiment_id
    assert gn.get_dataset("d").dataset_id == first.dataset_id
    assert names(experiment_ids=[other]) == []
    second = gn.create_dataset("d")
    assert gn.get_dataset("d").dataset_id == second.dataset_id != first.dataset_id
    with pytest.raises(InvalidInput, match="already has another dataset"):
        gn.add_dataset_to_experiments(first.dataset_id, [other])
    gn.rename_dataset(first.dataset_id, "e")
    assert gn.add_dataset_to_experiments(first.dataset_id, [other]).experiment_ids == ["0", other]
    assert gn.remove_dataset_from_experiments(first.dataset_id, ["0"]).experiment_ids == [other]


def test_tags_make_no_version():
    dataset = gn.create_dataset("d", tags={"a": 1, "b": 2})
    gn.set_dataset_tags(dataset.dataset_id, {"a": None, "c": "3"})
    gn.delete_dataset_tag(dataset.dataset_id, "b")
    assert (dataset.tags, dataset.version) == ({"c": "3"}, 0)


def test_a_deleted_dataset_can_come_back():
    dataset = gn.create_dataset("d").merge_records([{"inputs": {"q": 1}}])
    gn.delete_dataset(dataset_id=dataset.dataset_id)
    with pytest.raises(NotFound, match="no dataset 'd'"):
        gn.get_dataset("d")
    with pytest.raises(NotFound, match="restore_dataset"):
        dataset.merge_records([])
    assert len(gn.create_dataset("d")) == 0
    with pytest.raises(InvalidInput, match="already has another"):
        gn.restore_dataset(dataset.dataset_id)
    gn.delete_dataset("d")
    assert len(gn.restore_dataset(dataset.dataset_id)) == 1
