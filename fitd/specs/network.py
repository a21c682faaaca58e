"""The `model` part of a job spec."""

from typing import Annotated, Any, Literal, Self

from pydantic import Discriminator, Field, Tag, model_validator

from fitd.specs.base import Items, Options

Activation = Literal["relu", "leaky_relu", "sigmoid", "tanh", "gelu", "silu", "identity"]
ModelType = Literal["auto", "linear_regression", "logistic_regression", "softmax_regression", "mlp", "cnn", "text"]
NamedInit = Literal["zeros", "uniform", "normal", "xavier_uniform", "kaiming_uniform", "kaiming_normal"]
Flip = Literal["none", "horizontal", "vertical", "both"]
Float32 = Annotated[float, Field(ge=-1e38, le=1e38)]
LEAKY_SLOPE = 0.01
MAX_HIDDEN_LAYERS = 256


class HiddenLayer(Options):
    units: int = Field(ge=1, le=10**9)
    """The layer's width."""
    activation: Activation = "relu"
    """Default `relu`. `leaky_relu` has slope 0.01; `gelu` is the erf form."""
    dropout: float = Field(0.0, ge=0, lt=1)
    """The share of the layer's outputs set to zero in each training step. Default 0."""


class Convolution(Options):
    channels: int = Field(ge=1, le=4096)
    """How many maps it makes, each by a 3×3 kernel, a batch norm and a ReLU."""
    pool: bool = False
    """Halves the maps' height and width, keeping the largest of each 2×2. Default false."""


class UniformInit(Options):
    type: Literal["uniform"]
    """Weights and biases are drawn evenly from `low` to `high`."""
    low: Float32 = -0.1
    """Default -0.1."""
    high: Float32 = 0.1
    """Default 0.1."""

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.low > self.high:
            raise ValueError(f"low ({self.low}) must not be above high ({self.high})")
        return self


class NormalInit(Options):
    type: Literal["normal"]
    """Weights and biases are drawn from a normal distribution around zero."""
    std: float = Field(0.01, ge=0, le=1e30)
    """Its standard deviation. Default 0.01."""


class LayerWeights(Options):
    weight: Items[Items[Float32]]
    """Outputs × inputs."""
    bias: Items[Float32] | None = None
    """One for each output; zeros if left out."""
    activation: Activation | None = None
    """Must be the layer's own; allowed so that the answer of `/weights` can be pasted."""


class GivenInit(Options):
    layers: Items[LayerWeights] = Field(max_length=MAX_HIDDEN_LAYERS + 1)
    """The starting weights of each layer, the output layer last."""


class ContinuedInit(Options):
    model: str = Field(max_length=200)
    """A trained model to continue from, with its features and preprocessing."""


def _init_kind(init: Any) -> str | None:
    fields = dict(init) if isinstance(init, dict | Options) else None
    if fields is None:
        return "name"
    return str(fields.get("type") or next((key for key in ("layers", "model") if key in fields), None))


Init = Annotated[
    Annotated[NamedInit, Tag("name")]
    | Annotated[UniformInit, Tag("uniform")]
    | Annotated[NormalInit, Tag("normal")]
    | Annotated[GivenInit, Tag("layers")]
    | Annotated[ContinuedInit, Tag("model")],
    Discriminator(
        _init_kind,
        custom_error_type="init",
        custom_error_message="give a name, or an object with `layers`, `model`, or a `type` of uniform or normal",
    ),
]


class ModelSpec(Options):
    type: ModelType = "auto"
    """Default `auto`: the best that fitd can make."""
    layers: Items[HiddenLayer] = Field(default_factory=list, max_length=MAX_HIDDEN_LAYERS)
    """The hidden layers of an `mlp`."""
    convolutions: Items[Convolution] = Field(default_factory=list, min_length=1, max_length=64)
    """The layers of a `cnn`, before its linear one. Default: by the size of the pictures."""
    shift: Annotated[int, Field(ge=0)] | Literal["auto"] = "auto"
    """A `cnn` trains on pictures moved by up to this many pixels. Default `auto`: a pilot run decides."""
    flip: Flip | Literal["auto"] = "auto"
    """A `cnn` trains on mirrored pictures too. Default `auto`: a pilot run decides."""
    output_activation: Activation = "identity"
    """Regression only. Default `identity`."""
    init: Init | None = None
    """The starting weights. Default: as `torch.nn.Linear`, even within ±1/√inputs."""
    bias: bool = True
    """`false` fits without intercept."""
    ensemble: int = Field(1, ge=1, le=256)
    """How many networks are trained and averaged. Default 1."""
    blend: bool = False
    """Blends an `mlp` of ReLUs with a linear fit and calibrates its probabilities, both on the validation rows."""
