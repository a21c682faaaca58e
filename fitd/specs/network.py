"""The `model` part of a job spec."""

from typing import Annotated, Any, Literal, Self

from pydantic import Discriminator, Field, Tag, model_validator

from fitd.specs.base import MAX_COLUMNS, Items, Mapped, Options

Activation = Literal["relu", "leaky_relu", "sigmoid", "tanh", "gelu", "silu", "identity"]
ModelType = Literal[
    "auto",
    "linear_regression",
    "logistic_regression",
    "softmax_regression",
    "mlp",
    "cnn",
    "text",
    "picture",
    "trees",
    "blend",
]
NamedInit = Literal["zeros", "uniform", "normal", "xavier_uniform", "kaiming_uniform", "kaiming_normal"]
Flip = Literal["none", "horizontal", "vertical", "both"]
Float32 = Annotated[float, Field(ge=-1e38, le=1e38)]
LEAKY_SLOPE = 0.01
MAX_HIDDEN_LAYERS, MAX_LEAVES = 256, 4096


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


class TreeOptions(Options):
    rounds: int = Field(2_000, ge=1, le=100_000)
    """The most rounds, each of one tree for each target, or for each class beyond two. Default: 2,000 with early
    stopping, else 300."""
    learning_rate: float = Field(0.05, gt=0, le=1)
    """What each tree's leaves are multiplied by. Default 0.05."""
    depth: int = Field(12, ge=1, le=64)
    """The most splits from a root to a leaf. Default 12."""
    leaves: int = Field(31, ge=2, le=MAX_LEAVES)
    """The most leaves in a tree. Default: 8 to 128, by the rows; all that a given `depth` of up to 8 allows."""
    leaf_rows: int = Field(5, ge=1, le=10**9)
    """About the fewest rows in a leaf. Default 5, and fewer on under 200 rows."""
    l2: float = Field(2.0, ge=0, le=1e30)
    """Shrinks a leaf as if it had this much more curvature; with `mse`, this many more rows. Default 2."""
    row_share: float = Field(0.8, ge=0.1, le=1)
    """The share of rows that each round draws. Default 0.8."""
    column_share: float = Field(1.0, gt=0, le=1)
    """The share of inputs that each tree chooses among. Default 1; in a blend 0.5, or more of under eight features."""
    random_thresholds: bool = False
    """Try one threshold at random for each input, which gives a smoother fit. Default false."""
    generated: int = Field(4, ge=0, le=32)
    """The most sums, differences and ratios of number columns that are added as inputs, where they help. Default 4."""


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
    """How many networks are trained and averaged. In a `blend`, each leaves out another fold. Default 1."""
    blend: bool = False
    """Blends an `mlp` of ReLUs with a linear fit and calibrates its probabilities, both on the validation rows."""
    trees: TreeOptions | None = None
    """How the trees of `trees` and of a `blend` are grown."""
    monotone: Mapped[Literal[-1, 1]] | None = Field(None, max_length=MAX_COLUMNS)
    """For `trees` and `auto`: number columns with which the prediction may only rise (1) or only fall (-1)."""
