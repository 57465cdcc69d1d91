"""Independent component analysis as a scikit-learn transformer."""

import numbers
import warnings
from collections.abc import Callable, Sequence
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

try:
    from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.utils import assert_all_finite
    from sklearn.utils.validation import check_array, check_is_fitted, check_random_state, validate_data
except ImportError as error:
    raise ImportError("unbraid.ICA needs scikit-learn 1.6 or later; run: pip install -U scikit-learn") from error

from . import _native

_Result = TypeVar("_Result")
_FLOATS = [np.float64, np.float32]
# FastICA's names for the engine's own, which are taken too.
_CONTRASTS = {"logcosh": "log-cosh", "exp": "gaussian", "cube": "cubic"}
_ORTHOGONALISATIONS = {"parallel": "symmetric"}


class ICA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Independent component analysis by any of eleven methods. It can stand in for scikit-learn's `FastICA`.

    The sources have unit variance, and come in the order of the variance that they explain. A parameter that the
    method has no use for must be left as None.

    Parameters
    ----------
    n_components : int, optional
        The principal components to keep and unmix. By default as many as the data's rank.
    method : str
        "fastica", "fastica-ml", "kurtosis", "negentropy", "infomax", "natural-gradient", "jade", "fobi", "sobi",
        "cumulant-matrix" or "eigenmatrices". `ICA.METHODS` lists them.
    algorithm : {"parallel", "deflation"}, optional
        How the sources are kept apart, in fastica, kurtosis and negentropy.
    fun : {"logcosh", "exp", "cube", "skew"}, optional
        The contrast, in fastica, negentropy and fobi.
    whiten, whiten_solver, fun_args
        Taken for `FastICA`'s sake. The data is always whitened, which does no harm to data that is white, and the
        `alpha` of logcosh is always 1.
    max_iter : int
        The most iterations; under deflation, for each source.
    tol : float
        It has converged once no row turns by an angle whose 1 - cos is above this.
    w_init : array of (n_components, n_components), optional
        The unmixing of the whitened data to start from, in place of a random one.
    random_state : int or RandomState, optional
        Chooses the random start. An int gives the result of the command's `--seed`.
    n_directions : int, optional
        Projection pursuit: find only this many non-Gaussian directions, in fastica, kurtosis and negentropy.
    step : float, optional
        The first step of a gradient method, up to 1.
    cumulants : {"eigen", "parallel"}, optional
        The matrices that jade diagonalises.
    lags : sequence of int, optional
        The lags of sobi, in samples. By default 15 from 1 to 55, as far as the data is long enough.
    cumulant_argument : array of (n_components, n_components), optional
        The M of cumulant-matrix's Q(M).
    noise_covariance : array of (n_features, n_features), optional
        That of Gaussian noise in the features, whose bias is then removed.

    Attributes
    ----------
    components_ : array of (n_sources, n_features)
        The unmixing: `(X - mean_) @ components_.T` are the sources.
    mixing_ : array of (n_features, n_sources)
    mean_ : array of (n_features,)
    whitening_ : array of (n_components, n_features)
    n_iter_ : int
    converged_ : bool
    indistinct_ : list of lists of int
        The groups of sources that the method could not tell apart, such as Gaussian ones.
    """

    METHODS = tuple(_native.METHODS)

    def __init__(
        self,
        n_components: int | None = None,
        *,
        method: str = "fastica",
        algorithm: str | None = None,
        fun: str | None = None,
        whiten: str | bool = "unit-variance",
        whiten_solver: str = "eigh",
        fun_args: dict[str, float] | None = None,
        max_iter: int = 500,
        tol: float = 1e-10,
        w_init: ArrayLike | None = None,
        random_state: int | np.random.RandomState | None = None,
        n_directions: int | None = None,
        step: float | None = None,
        cumulants: str | None = None,
        lags: Sequence[int] | None = None,
        cumulant_argument: ArrayLike | None = None,
        noise_covariance: ArrayLike | None = None,
    ) -> None:
        self.n_components = n_components
        self.method = method
        self.algorithm = algorithm
        self.fun = fun
        self.whiten = whiten
        self.whiten_solver = whiten_solver
        self.fun_args = fun_args
        self.max_iter = max_iter
        self.tol = tol
        self.w_init = w_init
        self.random_state = random_state
        self.n_directions = n_directions
        self.step = step
        self.cumulants = cumulants
        self.lags = lags
        self.cumulant_argument = cumulant_argument
        self.noise_covariance = noise_covariance

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Finds the components of `X`, an array of (n_samples, n_features). `y` is ignored."""
        self._fit(self._table(X, is_for_fit=True))
        return self

    def fit_transform(self, X: ArrayLike, y: object = None) -> NDArray[np.floating]:
        """Finds the components of `X`, and gives its sources. `y` is ignored."""
        data = self._table(X, is_for_fit=True)
        self._fit(data)
        return self._sources(data)

    def transform(self, X: ArrayLike, copy: bool = True) -> NDArray[np.floating]:
        """The sources in `X`, as an array of (n_samples, n_sources). `X` is never changed, whatever `copy` is."""
        check_is_fitted(self)
        return self._sources(self._table(X, is_for_fit=False))

    def inverse_transform(self, X: ArrayLike, copy: bool = True) -> NDArray[np.floating]:
        """The features that the sources `X` give. Zero a column first to leave that source out."""
        check_is_fitted(self)
        return np.asarray(check_array(X, dtype=_FLOATS) @ self.mixing_.T + self.mean_)

    def _fit(self, data: NDArray[np.floating]) -> None:
        fit = self._run(_native.fit, data, self.method, self._keywords(*data.shape))
        self.components_, self.mixing_, self.whitening_ = fit["unmixing"], fit["mixing"], fit["sphering"]
        self.mean_, self.indistinct_ = fit["mean"], fit["indistinct"]
        self.n_iter_, self.converged_ = fit["iterations"], fit["converged"]
        if len(self.whitening_) < (self.n_components or data.shape[1]):
            warnings.warn(f"the data has room for only {len(self.whitening_)} components", stacklevel=3)
        if not self.converged_:
            warnings.warn(f"{self.method} did not converge; raise max_iter or tol", ConvergenceWarning, stacklevel=3)

    def _sources(self, data: NDArray[np.floating]) -> NDArray[np.floating]:
        data = data.astype(np.result_type(data, self.components_), copy=False)
        return self._run(_native.project, data, np.array(self.mean_, float), np.array(self.components_, float))

    def _table(self, X: ArrayLike, is_for_fit: bool) -> NDArray[np.floating]:
        least = 2 if is_for_fit else 1
        # The engine finds what is not finite as it reads, so a plain table of floats needs no pass of its own.
        is_plain = type(X) is np.ndarray and X.dtype in _FLOATS and X.ndim == 2 and len(X) >= least and X.size > 0
        data: NDArray[np.floating] = validate_data(
            self, X, reset=is_for_fit, skip_check_array=is_plain, dtype=_FLOATS, ensure_min_samples=least
        )
        return data if data.flags.aligned else data.copy()

    def _run(self, function: Callable[..., _Result], data: NDArray[np.floating], *arguments: object) -> _Result:
        """Calls the engine. Data that is not finite is refused in scikit-learn's words, which callers look for."""
        try:
            return function(data, *arguments)
        except ValueError:
            assert_all_finite(data, estimator_name=type(self).__name__, input_name="X")
            raise

    def _keywords(self, samples: int, features: int) -> dict[str, Any]:
        if self.whiten not in ("unit-variance", "arbitrary-variance", True, False):
            raise ValueError(f"whiten is 'unit-variance', 'arbitrary-variance' or False, not {self.whiten!r}")
        if not isinstance(self.fun, str | None) or self.fun_args not in (None, {}, {"alpha": 1}):
            raise ValueError("fun must be the name of a contrast, and takes no fun_args; the contrasts are compiled")
        if samples < features > _native.MOST_FEATURES:
            raise ValueError(f"X has {samples} samples of {features} features; a row is a sample, so try its transpose")
        seed = self.random_state
        if not isinstance(seed, numbers.Integral):
            seed = check_random_state(seed).randint(2**31 - 1)
        # As in FastICA, more components than the data has room for are not an error.
        most = min(features, samples - 1)
        components = (None if most == features else most) if self.n_components is None else min(self.n_components, most)
        tables = {name: getattr(self, name) for name in ("w_init", "cumulant_argument", "noise_covariance")}
        return {
            "n_components": components,
            "contrast": _CONTRASTS.get(self.fun or "", self.fun),
            "orthogonalisation": _ORTHOGONALISATIONS.get(self.algorithm or "", self.algorithm),
            "seed": seed,
            "directions": self.n_directions,
            **{name: getattr(self, name) for name in ("max_iter", "tol", "step", "cumulants", "lags")},
            **{name: check_array(table, dtype=np.float64) for name, table in tables.items() if table is not None},
        }

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
