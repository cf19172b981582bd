"""Write api.md from the docstrings. Usage: python docs/make_api.py"""

import inspect
from pathlib import Path

import fastem
from fastem.many import FittedModels
from fastem.resampling import Bootstrap


def entry(level, name, value, call=True):
    parameters = inspect.signature(value).parameters.values() if call else ()
    bare = [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]
    text = f"{name}{inspect.Signature(bare) if call else ''}\n\n{inspect.getdoc(value)}"
    return f"{'#' * level} {name}\n\n```text\n{text}\n```\n"


def reference_page():
    parts, described = ["# API reference\n\nMade from the docstrings by `python docs/make_api.py`.\n"], set()
    first = fastem.GaussianMixture
    values = [first, *(getattr(fastem, name) for name in fastem.__all__), FittedModels, Bootstrap]
    values += [fastem.hmm.GaussianHMM, *(getattr(fastem.hmm, name) for name in fastem.hmm.__all__)]
    for value in dict.fromkeys(value for value in values if callable(value)):
        made_by_users = not (value in (FittedModels, Bootstrap, fastem.DecreaseWarning) or inspect.isabstract(value))
        is_hmm = value.__name__ in fastem.hmm.__all__
        first = fastem.hmm.GaussianHMM if is_hmm else fastem.GaussianMixture
        parts.append(entry(2, "hmm." * is_hmm + value.__name__, value, made_by_users))
        methods = {
            name: method
            for name, method in inspect.getmembers(value, inspect.isroutine)
            if name[0] != "_" and (getattr(method, "__module__", None) or "").startswith("fastem") and method.__doc__
        }
        if shared := [f"`{name}`" for name, method in methods.items() if method in described]:
            parts.append(f"As for `{first.__name__}`: {', '.join(shared)}.\n")
        parts += [
            entry(3, f"{value.__name__}.{name}", method) for name, method in methods.items() if method not in described
        ]
        described.update(methods.values())
    for name in "density", "ellipses", "pairs", "profiles", "states", "convergence", "criterion":
        parts.append(entry(2, f"plot.{name}", getattr(fastem.plot, name)))
    return "\n".join(parts)


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(reference_page(), encoding="utf-8")
