"""References in exact or 50-digit arithmetic, written from the definitions."""

from fractions import Fraction

import mpmath

mpmath.mp.dps = 50


def real(value):
    fraction = Fraction(value)
    return mpmath.mpf(fraction.numerator) / fraction.denominator


def quantile(values, level):
    ordered, place = sorted(map(Fraction, values)), Fraction(level) * (len(values) - 1)
    low = int(place)
    return ordered[low] + (ordered[min(low + 1, len(values) - 1)] - ordered[low]) * (place - low)


def centre_and_spread(name, values):
    values = [Fraction(value) for value in values]
    mean = sum(values) / len(values)
    if name == "standard":
        return mean, mpmath.sqrt(real(sum((v - mean) ** 2 for v in values) / len(values)))
    if name == "robust":
        return quantile(values, 0.5), real(quantile(values, 0.75) - quantile(values, 0.25))
    if name == "min_max":
        return min(values), real(max(values) - min(values))
    if name == "max_abs":
        return 0, real(max(map(abs, values)))
    assert name == "unit_norm"
    return 0, mpmath.sqrt(real(sum(v * v for v in values)))


def affine(name, fitted, values=None):
    """The scaled values, and the ratio of centre to spread that their tolerance grows with."""
    centre, spread = centre_and_spread(name, fitted)
    scaled = [float(real(Fraction(v) - centre) / (spread or 1)) for v in values or fitted]
    return scaled, float(abs(real(centre)) / spread) if spread else 0


def power(name, x, lmbda):
    x, lmbda = real(x), mpmath.mpf(lmbda)
    if name == "yeo_johnson" and x < 0:
        return -power(name, -Fraction(float(x)), 2 - lmbda)
    log = mpmath.log(x) if name == "box_cox" else mpmath.log1p(x)
    return mpmath.expm1(lmbda * log) / lmbda if lmbda else log


def standardized(values):
    mean = mpmath.fsum(values) / len(values)
    std = mpmath.sqrt(mpmath.fsum((v - mean) ** 2 for v in values) / len(values))
    return [float((v - mean) / std) for v in values], std


def log_likelihood(name, values, lmbda):
    """On one side of zero, the variance needs no "- 1", which would cancel every digit."""
    logs = [
        power(name, v, 0) if name == "box_cox" else mpmath.sign(v) * power(name, abs(v), 0)
        for v in values
    ]
    if name == "box_cox" or min(values) >= 0:
        curve = [mpmath.exp(lmbda * log) / lmbda for log in logs]
    else:
        curve = [power(name, v, lmbda) for v in values]
    return (mpmath.mpf(lmbda) - 1) * mpmath.fsum(logs) - len(values) * mpmath.log(
        standardized(curve)[1]
    )


def is_maximiser(name, values, lmbda, tolerance=1e-6):
    """The likelihood is concave, so a point above both neighbours is that near its top."""
    step = tolerance * max(1, abs(lmbda))
    left, middle, right = (log_likelihood(name, values, lmbda + d) for d in (-step, 0, step))
    return middle >= max(left, right)


def tweedie(y, p, exponent):
    y, p, exponent = real(y), real(p), real(exponent)
    if exponent == 1:
        return 2 * ((y * mpmath.log(y / p) if y else 0) - y + p)
    if exponent == 2:
        return 2 * (mpmath.log(p / y) + y / p - 1)
    a, b = 2 - exponent, 1 - exponent
    return 2 * (max(y, 0) ** a / (a * b) - y * p**b / b + p**a / a)
