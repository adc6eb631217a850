#!/usr/bin/env python3
"""Prints the polynomial coefficients of src/kernels/common/math-inl.hpp, lowest power first. Needs mpmath."""

from collections.abc import Callable

import mpmath as mp
from mpmath import sqrt as root

mp.mp.dps = 60

Curve = Callable[[mp.mpf], mp.mpf]


def fit(name: str, bits: int, terms: int, low: mp.mpf, high: mp.mpf, function: Curve, weight: Curve) -> None:
    """Minimises the largest weighted error on [low, high] by Lawson's reweighted least squares."""
    count = 3 * terms + 21 - terms % 2  # odd, so that no node falls on the middle
    nodes = [low + (high - low) * (1 - mp.cospi((i + mp.mpf(0.5)) / (count + 1))) / 2 for i in range(count + 1)]
    rows = [[weight(x) * x**power for power in range(terms)] for x in nodes]
    targets = [weight(x) * function(x) for x in nodes]
    shares = [mp.mpf(1)] * len(nodes)
    for _ in range(8):
        matrix = mp.matrix([[share * entry for entry in row] for share, row in zip(shares, rows, strict=True)])
        right = mp.matrix([share * target for share, target in zip(shares, targets, strict=True)])
        solution = mp.lu_solve(matrix.T * matrix, matrix.T * right)
        errors = [abs(mp.fdot(row, solution) - target) for row, target in zip(rows, targets, strict=True)]
        shares = [share * mp.sqrt(error / max(errors)) for share, error in zip(shares, errors, strict=True)]
    texts = [f"{float(c):.9g}F" if bits == 32 else repr(float(c)) for c in solution]
    print(f"{name} float{bits}, error {float(max(errors)):.1e}: {{{', '.join(texts)}}}")


def scaled_erfc(bits: int, terms: int, pole: int, largest: mp.mpf) -> None:
    def function(t: mp.mpf) -> mp.mpf:
        w = t + mp.mpf(0.625)
        x = pole * w / (1 - w)
        return ((1 + 2 * x) * mp.exp(x * x) * mp.erfc(x) - 1) / w

    fit("erfc", bits, terms, mp.mpf(-0.625), largest / (largest + pole) - 0.625, function, lambda t: t + 0.65)


def mills_ratio(above: int, largest: mp.mpf) -> None:
    """The normal distribution's tail over exp(-x²/2), as a ratio of polynomials that are 1/2 and 1 at zero."""
    nodes = [largest * ((i + mp.mpf(0.5)) / 120) ** 2 for i in range(120)]
    values = [mp.exp(x * x / 2) * mp.ncdf(-x) for x in nodes]
    shares, below = [mp.mpf(1)] * len(nodes), [mp.mpf(1)] * len(nodes)
    for _ in range(30):
        rows, right = [], []
        for x, value, share, divisor in zip(nodes, values, shares, below, strict=True):
            scale = share / (value * divisor)
            rows.append(
                [scale * x**n for n in range(1, above + 1)] + [-scale * value * x**n for n in range(1, above + 2)]
            )
            right.append(scale * (value - 0.5))
        solution = list(mp.qr_solve(mp.matrix(rows), mp.matrix(right))[0])
        top, bottom = [mp.mpf(0.5), *solution[:above]], [mp.mpf(1), *solution[above:]]
        below = [mp.polyval(bottom[::-1], x) for x in nodes]
        errors = [abs(mp.polyval(top[::-1], x) / d / v - 1) for x, d, v in zip(nodes, below, values, strict=True)]
        shares = [share * mp.sqrt(error / max(errors)) + 1e-12 for share, error in zip(shares, errors, strict=True)]
    for name, part in (("above", top), ("below", bottom)):
        print(f"mills {name}, error {float(max(errors)):.1e}: {{{', '.join(f'{float(c):.9g}F' for c in part)}}}")


for bits, (exp, log, sin, cos, erf) in {32: (5, 3, 3, 3, 7), 64: (10, 7, 6, 6, 12)}.items():
    edge, quarter = mp.mpf(0.3467), mp.mpf(0.79) ** 2
    fit("exp", bits, exp, -edge, edge, lambda r: (mp.expm1(r) - r) / r**2, lambda r: r**2 / abs(mp.expm1(r)))
    fit("log", bits, log, 0, mp.mpf(0.02945), lambda z: (2 * mp.atanh(root(z)) / root(z) - 2) / z, lambda z: z / 2)
    fit("sin", bits, sin, 0, quarter, lambda z: (mp.sin(root(z)) / root(z) - 1) / z, lambda z: z)
    fit("cos", bits, cos, 0, quarter, lambda z: (mp.cos(root(z)) - 1 + z / 2) / z**2, lambda z: z**2)
    fit("erf", bits, erf, 0, mp.mpf(1), lambda z: mp.erf(root(z)) / root(z) - 1, lambda z: 1)
scaled_erfc(32, 9, 2, mp.mpf(10.5))
scaled_erfc(64, 22, 4, mp.mpf(28))
mills_ratio(4, mp.mpf(14.9))
