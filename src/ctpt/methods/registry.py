"""The methods by name, their combinations, and their settings with the defaults filled in."""

# The methods import `ctpt` as a user's would, so mypy reaches this file before their types.
# mypy: disable-error-code="has-type"

from dataclasses import replace
from typing import Any

from ctpt.benchmarks import SHIFTS
from ctpt.checks import choose, integer, like, spelling
from ctpt.errors import InputError
from ctpt.methods import (
    atpt,
    cots,
    ctpt,
    joint,
    mta,
    oga,
    otpt,
    rtpt,
    sals,
    stata,
    tda,
    tps,
    transclip,
    zero,
)
from ctpt.methods.method import Method
from ctpt.methods.settings import OPTIONS, Settings
from ctpt.methods.templates import TEMPLATE, template_name

DEFAULT_METHOD = "ctpt"

METHODS: dict[str, Method] = {
    "zeroshot": Method(tunes="never"),
    "tpt": Method(),
    "ctpt": ctpt.CTPT,
    "otpt": otpt.OTPT,
    "atpt": atpt.ATPT,
    "static": ctpt.STATIC,
    "sals": sals.SALS,
    "cots": cots.COTS,
    "ecots": cots.ECOTS,
    "zero": zero.ZERO,
    "rtpt": rtpt.RTPT,
    "tps": tps.TPS,
    "mta": mta.MTA,
    "tda": tda.TDA,
    "oga": oga.OGA,
    "transclip": transclip.TRANSCLIP,
    "stata": stata.STATA,
    "joint": joint.JOINT,
}
BUILT_IN = frozenset(METHODS)

# Arguments of `Classifier` and entries of a run's settings, which a method's options sit beside.
_TAKEN = (
    "method seed classes backbone checkpoint dataset precision device cache prec weights trainer "
    "split limit images code temperature align swap options limit_seed source descriptions "
    "defaults external row prompt_files overwrite meta_input lambda other pool"
)


def register_method(name: str, method: Method) -> None:
    """Make `method` available by `name`, alone and in combinations."""
    if not name.isidentifier() or spelling(name) in map(spelling, METHODS):
        raise InputError(f"A method needs a name that is one word and not taken, got {name!r}.")
    for option in method.options:
        if not (option.isidentifier() and option.islower()) or option in (
            *OPTIONS,
            *_TAKEN.split(),
        ):
            raise InputError(f"An option needs a lower-case name that is free, got {option!r}.")
    METHODS[name] = method


def find_method(name: str) -> tuple[str, Method]:
    """The official name and the method. `a+b` tunes as `a` does, and reads out as `b` does."""
    if spelling(name) in ("promptalign", "swapprompt"):
        raise InputError(f"{name} has a class of its own: use ctpt.PromptAlign or ctpt.SwapPrompt.")
    names = [choose("method", part, METHODS) for part in str(name).split("+")]
    tuning, reading = METHODS[names[0]], METHODS[names[-1]]
    if len(names) == 1:
        return names[0], tuning
    if len(names) > 2 or tuning.readout or reading.regulariser or not reading.readout:
        raise InputError(f"Join a way to tune and a read-out, as in 'ctpt+ecots', not {name!r}.")
    if tuning.tunes == "each" and reading.scope != "image" and reading.tunes != "each":
        raise InputError(f"{names[1]} needs one prompt for all images. Try 'static+{names[1]}'.")
    return "+".join(names), _combined(tuning, reading)


def _combined(tuning: Method, reading: Method) -> Method:
    taken = ["readout", "reads_views", "scope", "batch", "causal", "recall"]
    if tuning.tunes != "each":  # the views then serve the read-out alone
        taken += ["augmix", "keep", "views"]
    by_dataset = dict(tuning.by_dataset)
    for dataset, values in reading.by_dataset.items():
        own = {key: value for key, value in values.items() if key in (*taken, *reading.options)}
        by_dataset[dataset] = {**by_dataset.get(dataset, {}), **own}
    fields = {name: getattr(reading, name) for name in taken}
    options = {**tuning.options, **reading.options}
    return replace(tuning, **fields, options=options, by_dataset=by_dataset)


def resolve(
    method: str = DEFAULT_METHOD, dataset: str = "", seed: int = 0, **given: Any
) -> Settings:
    """Check each option. One that is absent or `None` gets the method's value for `dataset`."""
    name, chosen = find_method(method)
    values = _defaults(chosen, dataset)
    for key, value in given.items():
        if value is not None:
            values[choose(f"option of {name}", key, values)] = value
    common = {key: x.check(x.alias or key, values[key]) for key, x in OPTIONS.items()}
    common["prompt"] = tuple(
        template_name(dataset) if x == TEMPLATE else x for x in common["prompt"]
    )
    if common["lam"] and chosen.regulariser is None:
        raise InputError(
            f"{name} has no use for lambda, got {values['lam']!r}. Use the method ctpt."
        )
    if chosen.tunes == "never":
        common["steps"] = 0
    if not chosen.needs_views:
        common |= {"views": 1, "augmix": False}
    own = {key: like(key, values[key], default) for key, default in chosen.options.items()}
    seed = max(0, integer("seed", seed, -1))  # Dassl's default is -1
    return Settings(name, **common, seed=seed, options=own)


def unused_options(method: Method) -> set[str]:
    """The options of any registered method that change nothing in this one."""
    unused = {name for other in METHODS.values() for name in other.options} - set(method.options)
    if method.regulariser is None:
        unused.add("lam")
    if method.tunes == "never":
        unused |= {"lr", "steps"}
    return unused if method.needs_views else unused | {"views", "augmix", "keep"}


def _defaults(method: Method, dataset: str) -> dict[str, Any]:
    values = {key: getattr(method, key) for key in OPTIONS} | dict(method.options)
    if dataset == "ImageNet":  # as in the code of TPT, which every later method builds on
        values["augmix"] = False
    if dataset in SHIFTS and method.lam_shifted is not None:
        values["lam"] = method.lam_shifted
    return values | dict(method.by_dataset.get(dataset, {}))
