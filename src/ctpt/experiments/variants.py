"""The rows of a grid, and what each makes of the grid's options."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import product
from typing import Any

from ctpt.errors import InputError
from ctpt.experiments.config import values_by_key
from ctpt.experiments.options import method_keys
from ctpt.methods.registry import find_method, unused_options

NODE = "TRAINER.CTPT."
LAMBDA, CHECKPOINT, PROMPT = (NODE + key for key in ("LAMBDA", "CHECKPOINT", "PROMPT"))

type Options = dict[str, Any]


@dataclass(frozen=True)
class Variant:
    """A trainer with its options: a row of a table, or the training that rows start from."""

    name: str  # of its folder
    trainer: str
    options: Options = field(default_factory=dict)  # a list is a row for each of its values
    start: Variant | None = None
    config_suffix: str = ""  # ends the name of the trainer's YAML file
    method: str = ""  # with one, it leaves those of the grid's options that it has no use for
    label: str = ""  # its name in tables

    def settings(self, shared: Options, overrides: Options) -> Iterator[tuple[Options, Options]]:
        """For each combination of values: those that its folder is named for, and the rest.

        Its own options win over the `shared` ones. Only lambda may also be in `overrides`.
        """
        own = values_by_key(self.options)
        if fixed := sorted(overrides.keys() & own.keys() - {LAMBDA}):
            raise InputError(
                f"The table fixes {fixed[0]} for {self.name}. Use `ctpt run` to vary it."
            )
        given = values_by_key(shared) | {key: [value] for key, value in overrides.items()}
        taken = {key: x for key, x in given.items() if key not in own and self.uses(key)}
        constant = {key: values[0] for key, values in own.items() if len(values) == 1}
        varied = {key: values for key, values in own.items() if len(values) > 1}
        return ((named, constant) for named in combinations(taken | varied))

    def uses(self, key: str) -> bool:
        if not self.method:
            return True
        unused = unused_options(find_method(self.method)[1]) | ({"prompt"} if self.start else set())
        return key not in {NODE + method_keys()[name] for name in unused}


def combinations(values: Mapping[str, list[Any]]) -> list[Options]:
    return [dict(zip(values, chosen, strict=True)) for chosen in product(*values.values())]
