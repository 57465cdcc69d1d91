"""`unbraid.ICA`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal
from sklearn.decomposition import FastICA
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import check_estimator
from support import run
from unbraid import ICA


@pytest.fixture(scope="module")
def mixed():
    """Sources that differ in their kurtoses and in their spectra, and their mixing."""
    random, samples = np.random.default_rng(0), 20_000
    sources = [
        random.laplace(size=samples),
        signal.sawtooth(0.05 * np.arange(samples)),
        np.sign(np.sin(0.7 * np.arange(samples))),
    ]
    mixing = random.uniform(-1, 1, (3, 3)) + np.eye(3)
    return (np.transpose(sources) / np.std(sources, 1)) @ mixing.T + [5, 0, -3], mixing


def crosstalk(ica, mixing):
    gains = np.sort(abs(ica.components_ @ mixing))
    assert len(set(abs(ica.components_ @ mixing).argmax(1))) == len(gains)
    return (gains[:, -2] / gains[:, -1]).max()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("method", ICA.METHODS)
def test_every_method_is_an_estimator(method):
    check_estimator(ICA(method=method, max_iter=50))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("method", ICA.METHODS)
def test_every_method_unmixes(mixed, method, dtype):
    data, mixing = mixed[0].astype(dtype), mixed[1]
    ica = ICA(method=method, random_state=0)
    sources = ica.fit_transform(data)
    assert sources.dtype == dtype and ica.converged_ and crosstalk(ica, mixing) < 0.1
    assert_allclose(sources.std(0), 1, atol=1e-3)
    assert_allclose(ica.inverse_transform(sources), data, atol=1e-3)


@pytest.mark.parametrize("algorithm", ["parallel", "deflation"])
@pytest.mark.parametrize("fun", ["logcosh", "exp", "cube"])
def test_it_takes_the_parameters_of_fastica_and_finds_its_sources(mixed, algorithm, fun):
    theirs = FastICA(3, algorithm=algorithm, fun=fun, whiten_solver="eigh", tol=1e-10, random_state=0).fit(mixed[0])
    ours = ICA(**theirs.get_params()).fit(mixed[0])
    # Under deflation, the result depends on the order in which the sources are found.
    assert crosstalk(ours, theirs.mixing_) < (1e-4 if algorithm == "parallel" else 0.03)
    assert all(getattr(ours, name).shape == getattr(theirs, name).shape for name in ("mixing_", "mean_", "whitening_"))


def test_a_seed_gives_the_result_of_the_command(mixed, tmp_path):
    np.save(tmp_path / "x.npy", mixed[0])
    run("ica", "x.npy", "-o", "s.npy", "--method", "kurtosis", "--seed", 7, "--components", 2, cwd=tmp_path)
    ours = ICA(2, method="kurtosis", random_state=7).fit_transform(np.asfortranarray(mixed[0]))
    assert_allclose(ours, np.load(tmp_path / "s.npy"), atol=1e-9)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("max_iter", [500, 10**6], ids=["on this thread", "on others"])
def test_the_order_in_memory_does_not_matter(mixed, dtype, max_iter):
    data = mixed[0].astype(dtype)
    first = ICA(random_state=0).fit(data)
    assert_allclose(first.transform(data), (data - first.mean_) @ first.components_.T, atol=1e-4)
    for other in (np.asfortranarray(data), np.repeat(data, 2, 1)[:, ::2], data[::-1].copy()[::-1]):
        assert_array_equal(ICA(random_state=0, max_iter=max_iter).fit_transform(other), first.transform(data))


@pytest.mark.parametrize(("value", "words"), [(np.nan, "NaN"), (np.inf, "infinity")])
def test_one_value_that_is_not_finite_is_refused(mixed, value, words):
    data = mixed[0].copy()
    data[12_345, 2] = value
    for call in (ICA().fit, ICA(random_state=0).fit(mixed[0]).transform):
        with pytest.raises(ValueError, match=words):
            call(data)


def test_a_start_at_the_answer_is_kept(mixed):
    first = ICA(random_state=0).fit(mixed[0])
    again = ICA(w_init=first.components_ @ np.linalg.inv(first.whitening_)).fit(mixed[0])
    assert again.n_iter_ == 1 < first.n_iter_


def test_doubts_are_warnings(mixed):
    with pytest.warns(ConvergenceWarning):
        ICA(max_iter=1, random_state=0).fit(mixed[0])
    with pytest.warns(UserWarning, match="only 3 components"):
        assert ICA(random_state=0).fit_transform(mixed[0][:, [0, 1, 2, 0]]).shape[1] == 3


@pytest.mark.parametrize(
    ("parameters", "words"),
    [
        ({"method": "magic"}, "choose one of fastica"),
        ({"method": "jade", "lags": [1]}, "has no lags"),
        ({"fun": np.tanh}, "fun"),
        ({"fun_args": {"alpha": 2}}, "fun_args"),
        ({"n_components": 0}, "components"),
        ({"w_init": np.eye(2)}, "w_init"),
        ({"method": "sobi", "lags": [10**9]}, "samples are needed"),
    ],
)
def test_wrong_parameters_are_refused(mixed, parameters, words):
    with pytest.raises(ValueError, match=words):
        ICA(**parameters).fit(mixed[0])


def test_data_that_lies_on_its_side_is_told_so(mixed):
    with pytest.raises(ValueError, match="transpose"):
        ICA().fit(mixed[0].T)
