from sklearn.utils.estimator_checks import parametrize_with_checks

from ksharp.estimator import StreamingKMeans

# KMeans is excused from the same: the draws differ between a weight and as many copies.
EXCUSED = {
    f"check_sample_weight_equivalence_on_{kind}_data": "seeding is random"
    for kind in ("dense", "sparse")
}


@parametrize_with_checks([StreamingKMeans(n_clusters=2)], expected_failed_checks=lambda _: EXCUSED)
def test_scikit_learn_check(estimator, check):
    check(estimator)
