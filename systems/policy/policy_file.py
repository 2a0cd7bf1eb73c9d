"""The policy file: the shared network's weights, and a card that says how to use them."""

import hashlib
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
import safetensors
import safetensors.numpy
from pydantic import Field, ValidationError

from ...engine.arrays import Array
from ...engine.errors import TerrariumError
from ...engine.files import replacing
from ...engine.settings import Settings
from .base import Interface

SUFFIX = ".safetensors"
CARD_KEY = "terrarium.policy"
MAX_FILE_BYTES = 64 * 2**20
GENOME = "genome"  # the block that modulates the hidden layers instead of feeding them
FILM_WIDTH = 32
INITIAL_GAINS = {"head": 0.01, "film": 0.1}  # so that it starts undecided, and alike for all

Acting = Literal["sampled", "argmax"]
Size = Annotated[int, Field(ge=0, le=1_000_000)]


class Card(Settings):
    """What a network sees and does, by name."""

    format: Literal[1] = 1
    blocks: dict[str, Size]  # in the order of the inputs, but that the genome always comes last
    actions: Annotated[list[str], Field(min_length=1)]  # in the order of the outputs
    # What the columns of the "previous_action" block stand for.
    previous_actions: list[str]
    # Those that some of the groups it was made for went without.
    optional_blocks: list[str] = Field(default=[])
    optional_actions: list[str] = Field(default=[])
    scales: dict[str, float] = Field(default={})  # as in `Interface`
    width: Annotated[int, Field(ge=1, le=1024)] = 128
    acting: Acting = "sampled"
    training: dict[str, Any] = Field(default={})

    @classmethod
    def fitting(cls, groups: list[Interface], **fields: Any) -> Self:
        """For a network that these groups share."""
        spans = {name: span for group in groups for name, span in group.blocks.items()}
        order = sorted(spans, key=lambda name: (name == GENOME, spans[name].start))
        names = groups[0].actions
        codes = sorted({code for group in groups for code in group.permitted})
        return cls(
            blocks={name: spans[name].stop - spans[name].start for name in order},
            actions=[names[code] for code in codes],
            previous_actions=list(names) if "previous_action" in spans else [],
            optional_blocks=[n for n in order if any(n not in g.blocks for g in groups)],
            optional_actions=[names[c] for c in codes if any(c not in g.permitted for g in groups)],
            scales={name: scale for name, scale in groups[0].scales.items() if name in spans},
            **fields,
        )

    @property
    def genes(self) -> int:
        return self.blocks.get(GENOME, 0)

    @property
    def features(self) -> int:
        """The number of inputs to the trunk."""
        return sum(self.blocks.values()) - self.genes

    def layers(self) -> dict[str, tuple[int, int]]:
        """Each layer's (inputs, outputs). Without a genome there is no FiLM."""
        trunk = pairwise((self.features, self.width, self.width, len(self.actions)))
        layers = dict(zip(("first", "second", "head"), trunk, strict=True))
        if self.genes:
            # The outputs are the first layer's scale and shift, and then the second's.
            layers |= {"genome": (self.genes, FILM_WIDTH), "film": (FILM_WIDTH, 4 * self.width)}
        return layers

    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Each tensor's, named and laid out as in `torch.nn.Linear`."""
        shapes: dict[str, tuple[int, ...]] = {}
        for name, (inputs, outputs) in self.layers().items():
            shapes |= {f"{name}.weight": (outputs, inputs), f"{name}.bias": (outputs,)}
        return shapes


@dataclass(frozen=True, eq=False)
class Weights:
    card: Card
    tensors: dict[str, Array]  # float32, as `Card.shapes` describes them

    @classmethod
    def initial(cls, card: Card, seed: int | list[int]) -> Self:
        """He's uniform initialisation."""
        random = np.random.default_rng(seed)
        tensors = {name: np.zeros(shape, np.float32) for name, shape in card.shapes().items()}
        for name, (inputs, outputs) in card.layers().items():
            reach = INITIAL_GAINS.get(name, 1.0) * np.sqrt(6 / max(inputs, 1))
            tensors[f"{name}.weight"][:] = random.uniform(-reach, reach, (outputs, inputs))
        return cls(card, tensors)

    @classmethod
    def load(cls, path: Path) -> Self:
        if not path.is_file():
            raise TerrariumError(f"There is no policy file {path}.")
        if path.stat().st_size > MAX_FILE_BYTES:
            raise _refusal(path, f"it is larger than {MAX_FILE_BYTES >> 20} MiB")
        try:
            with safetensors.safe_open(path, "numpy") as file:
                text = (file.metadata() or {}).get(CARD_KEY)
                if text is None:
                    raise _refusal(path, "it does not say what it observes and does")
                card = Card.model_validate_json(text)
                parts = {name: file.get_slice(name) for name in file.keys()}  # noqa: SIM118
                found = {name: (p.get_dtype(), *p.get_shape()) for name, p in parts.items()}
                if found != {name: ("F32", *shape) for name, shape in card.shapes().items()}:
                    raise _refusal(path, "its weights do not fit its blocks and actions")
                tensors = {name: file.get_tensor(name) for name in card.shapes()}
        except safetensors.SafetensorError as error:
            raise _refusal(path, f"it is cut short or is not safetensors ({error})") from None
        except ValidationError as error:
            if any(detail["loc"] == ("format",) for detail in error.errors()):
                problem = f"{path} is in a newer policy format. Upgrade Terrarium to use it."
                raise TerrariumError(problem) from None
            first = error.errors()[0]
            where = ".".join(map(str, first["loc"]))[:80]
            raise _refusal(path, f"its description is damaged ({where}: {first['msg']})") from None
        if len(card.previous_actions) != card.blocks.get("previous_action", 0):
            raise _refusal(path, "its previous actions do not fit their block")
        if not all(np.isfinite(tensor).all() for tensor in tensors.values()):
            raise _refusal(path, "some of its weights are not numbers")
        return cls(card, tensors)

    def to_bytes(self) -> bytes:
        """The content of a policy file."""
        return safetensors.numpy.save(self.tensors, {CARD_KEY: self.card.model_dump_json()})

    def save(self, path: Path) -> None:
        with replacing(path) as draft:
            draft.write_bytes(self.to_bytes())

    @property
    def hash(self) -> str:
        """Of everything that decides an action."""
        digest = hashlib.sha256(self.card.model_dump_json(exclude={"training", "scales"}).encode())
        for name in self.card.shapes():
            digest.update(self.tensors[name].tobytes())
        return digest.hexdigest()[:32]


def _refusal(path: Path, reason: str) -> TerrariumError:
    return TerrariumError(
        f"{path} cannot be used as a policy: {reason}. `terrarium train` writes policy files."
    )
