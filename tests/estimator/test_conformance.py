from sklearn.utils.estimator_checks import parametrize_with_checks

from ksharp.estimator import StreamingKMeans

# KMeans is excused from the same: the draws differ between a weight and as many copies.
EXCUSED = {
    f"check_sample_weight_equivalence_on_{kind}_data": "seeding is random"
    for kind in ("dense", "sparse")
}
EXCUSED_WITH_SCALES = EXCUSED | dict.fromkeys(
    ["check_n_features_in_after_fitting", "check_estimators_partial_fit_n_features"],
    "their first partial_fit is refused, as too small to learn lasting scales from",
)
ESTIMATORS = [StreamingKMeans(2), StreamingKMeans(2, scales="auto", trim=0.001)]


@parametrize_with_checks(
    ESTIMATORS, expected_failed_checks=lambda one: EXCUSED_WITH_SCALES if one.scales else EXCUSED
)
def test_scikit_learn_check(estimator, check):
    check(estimator)
