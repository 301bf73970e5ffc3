import itertools
import os
import pickle
from collections import defaultdict

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import stats

from illposed.core.errors import UserError
from illposed.ptmap.config import DigitsConfig
from illposed.ptmap.data.episodes import EpisodeSpec, distinct, samplers
from illposed.ptmap.data.features import Labelled, read_features
from illposed.ptmap.data.images import pixels_at, read_class_folders

LABELS = np.random.default_rng(0).permutation(np.arange(8).repeat(12))


def episodes(labels=LABELS, **options):
    test, _ = samplers(
        EpisodeSpec(**{"episodes": 20, "queries": 7} | options), Labelled("the set", [], labels, None), None
    )
    return next(iter(test))


@given(st.integers(0, 999), st.integers(2, 8), st.integers(1, 5), st.sampled_from([None, 0.3, 2.0]))
def test_episodes_are_labelled_truly_and_use_no_item_twice(seed, ways, shots, dirichlet):
    batch = episodes(seed=seed, ways=ways, shots=shots, dirichlet=dirichlet)
    for rows, query_labels in zip(batch.rows, batch.query_labels, strict=True):
        classes = LABELS[rows[: ways * shots : shots]]
        assert (len(set(rows)), len(set(classes))) == (ways * (shots + 7), ways)
        np.testing.assert_array_equal(LABELS[rows], classes[np.concatenate([batch.support_labels, query_labels])])
        assert dirichlet or set(np.bincount(query_labels)) == {7}


def test_dirichlet_shares_have_their_variance():
    batch = episodes(np.arange(6).repeat(99), episodes=900, queries=15, dirichlet=2.0)
    assert (batch.query_labels == 0).mean(axis=1).var() == pytest.approx(0.2 * 0.8 / 11, rel=0.15)


def test_the_seed_decides_the_episodes():
    np.testing.assert_array_equal(episodes().rows[:5], episodes(episodes=5).rows)
    assert (episodes().rows != episodes(seed=1).rows).any()


@pytest.mark.parametrize(("options", "cause"), [({"ways": 9}, "has 8 classes"), ({"shots": 6}, "data.queries to 12")])
def test_too_little_is_named(options, cause):
    with pytest.raises(UserError, match=cause):
        episodes(**options)


def test_every_format_gives_the_same_features(clusters, tmp_path):
    expected = read_features(clusters)
    features, classes = expected.features("cpu"), defaultdict(list)
    for label, vector in zip(expected.labels, features, strict=True):
        classes[label].append(vector)
    pd.DataFrame(features).assign(Label=expected.labels).to_csv(tmp_path / "a.csv", sep=";", decimal=",")
    for protocol in (2, 5):
        (tmp_path / f"{protocol}.plk").write_bytes(pickle.dumps(classes, protocol))
    for name in ("a.csv", "2.plk", "5.plk"):
        found = read_features(tmp_path / name)
        np.testing.assert_array_equal(found.features("cpu"), features)
        np.testing.assert_array_equal(found.labels.astype(int), expected.labels)


def test_a_pickle_runs_no_code(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    (tmp_path / "a.plk").write_bytes(pickle.dumps({0: MakesFolder()}))
    np.savez(tmp_path / "a.npz", features=np.array([MakesFolder()]), labels=[0])
    for name in ("a.plk", "a.npz"):
        with pytest.raises(UserError, match="cannot be read"):
            read_features(tmp_path / name)
    assert not (tmp_path / "made").exists()


def test_a_class_is_the_whole_path_of_its_folder(tmp_path):
    for alphabet in ("Greek", "Latin"):
        (tmp_path / alphabet / "character01").mkdir(parents=True)
        Image.new("1", (4, 4)).save(tmp_path / alphabet / "character01" / "a.png")
    assert read_class_folders(tmp_path, pixels_at(4)).labels.tolist() == ["Greek/character01", "Latin/character01"]
    with pytest.raises(UserError, match="no class folder"):
        read_class_folders(tmp_path / "Greek" / "character01", pixels_at(4))


def test_validation_items_may_not_be_test_items(clusters, tmp_path):
    with np.load(clusters) as arrays:
        np.savez(tmp_path / "val.npz", **{name: values[:180] for name, values in arrays.items()})
    with pytest.raises(UserError, match="180 items"):
        samplers(EpisodeSpec(), read_features(clusters), read_features(tmp_path / "val.npz"))


def test_draws_without_replacement_are_uniform():
    drawn, counts = np.unique(distinct(np.random.default_rng(0), np.full(6000, 4), 3), axis=0, return_counts=True)
    assert list(map(tuple, drawn)) == list(itertools.permutations(range(4), 3))
    assert stats.chisquare(counts).pvalue > 0.01


def test_validation_takes_fewer_ways_if_it_must_and_shared_classes_are_labelled():
    test, val = (Labelled("a set", [name], np.array(list(name)).repeat(20), None) for name in ("abcdef", "xyf"))
    data = DigitsConfig(ways=6).build_from({"path": test, "val_path": val})
    assert data.val.sampler.spec.ways == 3
    assert data.notes[0].startswith("Overlap: data.val_path has the test classes f,")
