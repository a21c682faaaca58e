/** The values that the form offers, by the name of the option in the API's schema. */

export const CHOICES = {
  "ModelSpec.type": [
    "trees",
    "mlp",
    "cnn",
    "text",
    "picture",
    "blend",
    "linear_regression",
    "logistic_regression",
    "softmax_regression",
  ],
  "ModelSpec.flip": ["auto", "none", "horizontal", "vertical", "both"],
  "HiddenLayer.activation": ["relu", "leaky_relu", "sigmoid", "tanh", "gelu", "silu", "identity"],
  "Hyperparameters.solver": ["exact", "gradient"],
  "Hyperparameters.optimizer": ["sgd", "adam", "adamw", "adagrad", "rmsprop"],
  "Hyperparameters.loss": ["mse", "mae", "huber", "poisson", "gamma", "tweedie", "quantile", "cross_entropy"],
  "JobSpec.task": ["regression", "classification"],
  "JobSpec.effort": ["quick", "standard", "best"],
  "JobSpec.device": ["auto", "cpu", "cuda"],
};
