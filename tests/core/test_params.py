from dataclasses import replace

import pytest

from ksharp.core.params import choose_params


@pytest.mark.parametrize("k", [1, 100, 256, 5000])
@pytest.mark.parametrize("dim", [1, 128, 1536, 65_536])
def test_default_sizes_leave_room_for_k_clusters(k, dim):
    params = choose_params(k, dim)
    assert 2 * k <= params.cells <= min(params.chunk_size / 2, params.cell_budget / 4)
    if k <= 256 and dim <= 1536:
        assert 8 * k <= params.cells <= params.chunk_size / 8


def test_a_chunk_and_the_cells_of_large_embeddings_each_stay_near_100_mb():
    params = choose_params(256, 1536)
    assert params.chunk_size * 1536 * 4 < 110e6
    assert params.cell_budget * 1536 * 8 < 110e6


def test_the_papers_reducers_get_the_papers_sizes():
    assert choose_params(16, 2, reducer="kmeans#").cells == 16 * 12
    assert choose_params(16, 2, reducer="kmeans++").cells == 16


def test_first_chunks_get_more_cells_unless_a_number_was_given():
    params = choose_params(10, 2)
    cells = [params.for_chunk(index).cells for index in (0, 1, 10**6)]
    assert cells == [params.cell_budget // 2, params.cell_budget // 4, params.cells]
    assert choose_params(10, 2, cells=50).for_chunk(0).cells == 50


def test_a_few_clusters_of_very_wide_vectors_keep_no_more_values_than_those_of_embeddings():
    wide, usual = choose_params(8, 50_000), choose_params(8, 4096)
    assert usual.cells == 2048
    assert wide.cell_budget * wide.dim <= usual.cell_budget * usual.dim


def test_sizes_follow_the_largest_k_under_auto_alone():
    assert choose_params("auto", 2, max_k=400) == replace(choose_params(400, 2), auto=True)
    assert choose_params(2, 2, max_k=400) == choose_params(2, 2)
