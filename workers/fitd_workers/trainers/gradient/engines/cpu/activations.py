"""Activations and what they are made of, on vectors, to within a few roundings of float32. NaN stays NaN."""

import math

from fitd.specs.network import LEAKY_SLOPE
from fitd_workers.trainers.gradient.engines.cpu.compiling import inlined
from fitd_workers.trainers.gradient.engines.cpu.records import GELU, IDENTITY, LEAKY_RELU, RELU, SIGMOID, TANH
from fitd_workers.trainers.gradient.engines.cpu.vectors import Vector, bits_of, floats, from_bits, to_floats, where

LN_2 = math.log(2)
LN_2_HEAD = 355 / 512  # so short that its product with an exponent is exact
ROUNDER = 1.5 * 2**23 + 127  # adding it leaves a whole number, with float32's exponent bias, in the lowest bits
SQRT_HALF_BITS = 0x3F3504F3


@inlined
def _exp_parts(x: Vector) -> tuple[Vector, Vector]:
    """A power of two and a small rest, with exp(x) = power * (1 + rest)."""
    x = where(x < -87, -87, x)
    x = where(x > 87, 87, x)
    shifted = x * (1 / LN_2) + ROUNDER
    exponent = shifted - ROUNDER
    r = x - exponent * LN_2_HEAD - exponent * (LN_2 - LN_2_HEAD)
    rest = r + r * r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r * (1 / 720 + r * (1 / 5040))))))
    return from_bits(bits_of(shifted) << 23), rest


@inlined
def exp(x: Vector) -> Vector:
    power, rest = _exp_parts(x)
    return power * rest + power


@inlined
def log(x: Vector) -> Vector:
    """For positive x."""
    exponent = (bits_of(x) + -SQRT_HALF_BITS) >> 23
    near_one = from_bits(bits_of(x) + exponent * -(1 << 23))
    s = (near_one - 1) / (near_one + 1)
    q = s * s
    return to_floats(exponent) * LN_2 + s * (2 + q * (2 / 3 + q * (2 / 5 + q * (2 / 7 + q * (2 / 9))))) + x * 0


@inlined
def sign(x: Vector) -> Vector:
    return where(x > 0, 1, where(x < 0, -1, x))


@inlined
def activation(kind: int, z: Vector) -> tuple[Vector, Vector]:
    """The value and the slope."""
    if kind == RELU:
        return where(z < 0, 0, z), where(z > 0, 1, 0)
    if kind == LEAKY_RELU:
        slope = where(z > 0, 1, LEAKY_SLOPE)
        return z * slope, slope
    if kind == IDENTITY:
        return z, floats(1)
    if kind == TANH:
        power, rest = _exp_parts(z + z)
        less_one = power * rest + (power - 1)  # exp(2z) - 1, without cancellation near 0
        value = less_one / (less_one + 2)
        return value, 1 - value * value
    if kind == GELU:
        # The normal distribution's tail by Abramowitz and Stegun's formula 26.2.17, which errs by under 7.5e-8.
        density, t = exp(z * z * -0.5) * (2 * math.pi) ** -0.5, 1 / (1 + 0.2316419 * abs(z))
        series = 0.319381530 + t * (-0.356563782 + t * (1.781477937 + t * (-1.821255978 + t * 1.330274429)))
        tail = density * t * series
        cdf = where(z > 0, 1 - tail, tail)
        return z * cdf, cdf + z * density
    sigmoid = 1 / (1 + exp(-z))
    if kind == SIGMOID:
        return sigmoid, sigmoid * (1 - sigmoid)
    return z * sigmoid, sigmoid * (1 + z * (1 - sigmoid))  # SiLU
