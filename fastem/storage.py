"""Saved models: a NumPy archive with a JSON header, and no pickle. docs/saving.md specifies the format."""

import json
import os
import shutil
import tempfile
import zipfile
from collections import deque
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from .components.distributions import ExponentialFamily
from .estimators.bayesian import BayesianGaussianMixture
from .estimators.exponential import BernoulliMixture, Mixture, MultinomialMixture, PoissonMixture
from .estimators.factors import FactorMixture
from .estimators.gaussian import GaussianMixture
from .estimators.latent_classes import LatentClassMixture
from .estimators.regression import RegressionMixture
from .estimators.selection import GaussianMixtureIC
from .estimators.student import StudentTMixture
from .fitted.elliptical import checksums
from .hmm import GMMHMM, CategoricalHMM, ConvergenceMonitor, GaussianHMM, MultinomialHMM, PoissonHMM

FORMAT = "fastem"
VERSION = 2
_ESTIMATORS = {
    cls.__name__: cls
    for cls in (
        GaussianMixture, BayesianGaussianMixture, StudentTMixture, FactorMixture, GaussianMixtureIC,
        PoissonMixture, BernoulliMixture, MultinomialMixture, Mixture, LatentClassMixture, RegressionMixture,
        GaussianHMM, GMMHMM, CategoricalHMM, MultinomialHMM, PoissonHMM,
    )
}  # fmt: skip
_RECORDED = "fixed", "degrees_of_freedom", "family", "weight_concentration_prior_type"  # beside the covariance type
_BIT_GENERATORS = {name: getattr(np.random, name) for name in ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")}


def _encode(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    """JSON for a value. Numeric arrays go to `arrays`."""

    def each(values: dict[str, Any]) -> dict[str, Any]:
        return {name: _encode(item, arrays) for name, item in values.items()}

    match value:
        case np.generic():
            return value.item()
        case None | bool() | int() | float() | str():
            return value
        case list():
            return [_encode(item, arrays) for item in value]
        case tuple() | range() | set() | frozenset():
            return {"tuple": [_encode(item, arrays) for item in value]}
        case dict() if not all(isinstance(key, str) for key in value):
            return {"pairs": _encode([list(pair) for pair in value.items()], arrays)}
        case dict():
            return {"dict": each(value)}
        case np.random.RandomState():
            return {"random_state": each(dict(value.get_state(legacy=False)))}
        case np.random.Generator():
            return {"generator": each(dict(value.bit_generator.state))}
        case ExponentialFamily():
            return {"family": type(value).__name__}
        case ConvergenceMonitor():  # a subclass keeps its record, and loses its code
            record = {name: getattr(value, name) for name in vars(ConvergenceMonitor(0, 0, False))}
            return {"monitor": each(record | {"history": list(value.history)})}
        case _ if type(value) in _ESTIMATORS.values():
            fitted = {name: item for name, item in vars(value).items() if name.endswith("_") and name[:2] != "__"}
            return {
                "estimator": type(value).__name__,
                "settings": each(value.get_params(deep=False)),
                "fitted": each(fitted),
            }
        case _ if sparse.issparse(value):
            return {"csr": _encode([value.data, value.indices, value.indptr, list(value.shape)], arrays)}
        case _ if hasattr(value, "__array__"):
            array = np.asarray(value)
            if array.dtype == object:
                return {"objects": _encode(array.tolist(), arrays)}
            arrays[name := f"array_{len(arrays)}"] = array
            return {"array": name}
    raise TypeError(f"A {type(value).__name__} cannot be saved without pickle.")


def _decode(value: Any, arrays: Any, family: ExponentialFamily | None) -> Any:
    def each(values: dict[str, Any]) -> dict[str, Any]:
        return {name: _decode(item, arrays, family) for name, item in values.items()}

    match value:
        case list():
            return [_decode(item, arrays, family) for item in value]
        case {"tuple": items}:
            return tuple(_decode(items, arrays, family))
        case {"dict": items}:
            return each(items)
        case {"pairs": items}:
            return dict(_decode(items, arrays, family))
        case {"array": name}:
            return arrays[name]
        case {"csr": parts}:
            *entries, shape = _decode(parts, arrays, family)
            return sparse.csr_array(tuple(entries), tuple(shape))
        case {"objects": items}:
            return np.array(items, object)
        case {"random_state": state} | {"generator": state}:
            bits = _BIT_GENERATORS[state["bit_generator"]]()
            if "generator" in value:
                bits.state = each(state)
                return np.random.Generator(bits)
            (legacy := np.random.RandomState(bits)).set_state(each(state))
            return legacy
        case {"monitor": record}:
            monitor = ConvergenceMonitor(0, 0, False)
            monitor.__dict__.update(each(record), history=deque(record["history"]))
            return monitor
        case {"family": name}:
            if type(family).__name__ != name:
                raise _Refusal(f"holds a Mixture of {name}, whose code it cannot hold: pass family={name}(...).")
            return family
        case {"estimator": name, "settings": settings, "fitted": fitted}:
            model = _ESTIMATORS[name](**each(settings))
            for attribute, item in each(fitted).items():
                setattr(model, attribute, item)
            return model
    return value


def _from_version_1(model: Any) -> Any:
    """Its fits had no shrinkage and no bound for rounded columns, and kept no record of their labels or weights."""
    settings = model.get_params(deep=False)
    if "shrinkage" in settings:
        model.shrinkage = 0
    if hasattr(model, "n_samples_seen_"):
        model.sample_size_ = model.n_samples_seen_
        if "shrinkage" in settings:
            model.shrinkage_ = 0.0
            model.log_prior_ = 0.0
            model.pseudo_rows_ = np.zeros(len(model.weights_))
            model.shrinkage_targets_ = np.empty(0)
            model.log_likelihood_ = model.lower_bound_ * model.sample_size_ if model.converged_ else np.nan
    if hasattr(model, "reg_covar_"):
        model.resolutions_ = np.zeros(len(model.reg_covar_))
    if hasattr(model, "means_"):
        model.fitted_settings_ = {name: settings[name] for name in _RECORDED if name in settings}
        if hasattr(model, "precisions_cholesky_"):
            checksum = float(checksums(np.asarray(model.precisions_cholesky_)[None])[0])
            model.fitted_settings_ |= {"covariance_type": model.covariance_type, "checksum": checksum}
    if hasattr(model, "best_estimator_"):
        _from_version_1(model.best_estimator_)
        model.results_["skipped"] = np.zeros_like(model.results_["degenerate"])
    return model


class _Refusal(Exception):
    """The file is sound, but cannot be loaded as asked."""


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write one of fastem's estimators to `path`. A file already there is replaced only by a complete one."""
    if type(model) not in _ESTIMATORS.values():
        raise TypeError(f"save takes one of fastem's own estimators, but not {type(model).__name__}.")
    arrays: dict[str, Any] = {}
    header = json.dumps({"format": FORMAT, "version": VERSION, "model": _encode(model, arrays)})
    target = Path(path).resolve()
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".fastem") as folder:
        with open(draft := Path(folder, "draft"), "wb") as file:
            np.savez(file, header=np.array(header.encode()), **arrays)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        os.replace(draft, target)


def load(path: str | os.PathLike[str], family: ExponentialFamily | None = None) -> Any:
    """Read a model that `save` wrote. A `Mixture` needs its `family` again, since the file holds no code."""
    with open(path, "rb") as file:
        try:
            with np.lib.npyio.NpzFile(file) as arrays:
                header = json.loads(arrays["header"].item())
                if header["format"] != FORMAT:
                    raise KeyError("format")
                if header["version"] > VERSION:
                    raise _Refusal(
                        f"has format version {header['version']}, and this fastem reads up to {VERSION}: upgrade it."
                    )
                model = _decode(header["model"], arrays, family)
                return _from_version_1(model) if header["version"] == 1 else model
        except _Refusal as refusal:
            raise ValueError(f"{path} {refusal}") from None
        except (zipfile.BadZipFile, EOFError, KeyError, NotImplementedError, OSError, TypeError, ValueError) as error:
            raise ValueError(f"{path} is not a saved fastem model, or is truncated or damaged.") from error
