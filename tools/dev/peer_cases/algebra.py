"""Diagonals, factorisations, solves, determinants and Fourier transforms."""

import itertools
from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from cases import Case, integers, reals


def matrices() -> Iterator[Case]:
    x, wide = reals(2, 4, 3), integers(3, 5, count=9)
    yield Case("eye", [], torch.eye(3), {"shape": [3], "dtype": "float64"})
    yield Case(
        "eye", [], torch.eye(3, 4).roll(1, 1).expand(2, 3, 4).int(), {"shape": [2, 3, 4], "offset": 1, "dtype": "int32"}
    )
    yield Case("tri", [], torch.ones(3, 4).tril(-1).bool(), {"shape": [3, 4], "offset": -1, "dtype": "bool"})
    for given, offset in ((x, 0), (x, -2), (wide, 1), (wide, 7)):
        options = {"offset": offset}
        line = given.diagonal(offset, -2, -1)
        yield Case("tril", [given], given.tril(offset), options)
        yield Case("triu", [given], given.triu(offset), options)
        yield Case("diagonal", [given], line, options)
        yield Case("trace", [given], line.sum(-1), options)
        yield Case("diag_embed", [line], line.diag_embed(offset), options)
        yield Case("set_diagonal", [given, line + 1], given.diagonal_scatter(line + 1, offset, -2, -1), options)
    yield Case("band_part", [x], x.triu(-1).tril(0), {"below": 1, "above": 0})
    yield Case("band_part", [x], x.tril(1), {"below": -1, "above": 1})
    for given in (x[0, 0], x[0, :2]):
        spread = given.flatten().diag().reshape(given.shape * 2)
        yield Case("diag", [given], spread)
        yield Case("diag_part", [spread], given)
    yield Case("cross", [x, x[0, 0]], torch.linalg.cross(x, x[:1, :1]))
    yield Case("cross", [wide, wide.flip(1)], torch.linalg.cross(wide, wide.flip(1), dim=0), {"axis": 0})


def regular(*shape: int) -> Tensor:
    """Well conditioned, with distinct singular values, and in need of pivoting."""
    rows, columns = shape[-2:]
    return (reals(*shape, low=-0.5, high=0.5) + torch.eye(rows, columns) * torch.arange(2, 2 + columns)).roll(1, -2)


def signs(vectors: Tensor) -> Tensor:
    """Those of each column's largest element."""
    return vectors.gather(-2, vectors.abs().argmax(-2, True)).sign()


SHAPES = ((2, 3, 3), (4, 3), (2, 3, 4), (2, 5), (5, 2))


def factorizations() -> Iterator[Case]:
    a = regular(2, 4, 4).roll(-1, -2)
    yield Case("cholesky", [a], torch.linalg.cholesky((a + a.mT) / 2), order=3)
    for shape in SHAPES:
        a = regular(*shape)
        permutation, lower, upper = torch.linalg.lu(a)
        yield Case("lu", [a], [lower, upper, permutation.argmax(-2)])
        yield Case("qr", [a], torch.linalg.qr(a))
        # With two or more further columns, how those turn is a convention.
        yield Case("qr", [a], torch.linalg.qr(a, "complete"), {"full": True}, 2 if shape[-2] < 5 else 0)


def spectra() -> Iterator[Case]:
    a = regular(2, 4, 4).roll(-1, -2)
    values, vectors = torch.linalg.eigh((a + a.mT) / 2)
    yield Case("eigh", [a], [values, vectors * signs(vectors)], order=3)
    yield Case("eigvalsh", [a], values)
    for shape, full in [*((shape, False) for shape in SHAPES), (SHAPES[1], True), (SHAPES[2], True)]:
        a = regular(*shape)
        u, s, vt = torch.linalg.svd(a, full)
        turned = signs(vt.mT)
        turned[..., : s.shape[-1]] = signs(u)[..., : s.shape[-1]]
        yield Case("svd", [a], [u * signs(u), s, vt * turned.mT], {"full": full})
    for shape in SHAPES[:3]:
        a = regular(*shape)
        yield Case("svdvals", [a], torch.linalg.svdvals(a))
        yield Case("pinv", [a], torch.linalg.pinv(a))
    a = regular(3, 3)
    yield Case("pinv", [a], torch.linalg.pinv(a, rtol=0.65), {"cutoff": 0.65}, 0)


def solves() -> Iterator[Case]:
    a, b = regular(2, 3, 3).roll(-1, -2), reals(2, 3, 4)
    for lower, transpose, unit in itertools.product((True, False), repeat=3):
        result = torch.linalg.solve_triangular(
            a.mT if transpose else a, b, upper=lower == transpose, unitriangular=unit
        )
        yield Case("substitute", [a, b], result, {"lower": lower, "transpose": transpose, "unit_diagonal": unit})
    yield Case("triangular_solve", [a[0], b], torch.linalg.solve_triangular(a[0], b, upper=True), {"lower": False})
    vector = b[0, :, 0]
    yield Case("triangular_solve", [a, vector], torch.linalg.solve_triangular(a, vector[:, None], upper=False)[..., 0])
    yield Case("cholesky_solve", [a, b], torch.cholesky_solve(b, a.tril()))
    yield Case("cholesky_solve", [a, vector], torch.cholesky_solve(vector[:, None], a.tril())[..., 0])
    a = regular(2, 3, 3)
    yield Case("solve", [a, b], torch.linalg.solve(a, b), order=3)
    yield Case("solve", [a, vector], torch.linalg.solve(a, vector))
    yield Case("solve", [a[:, None], b], torch.linalg.solve(a.mT[:, None], b), {"transpose": True})
    yield Case("inverse", [a], a.inverse())
    for a in (regular(2, 3, 2), regular(3, 5)):
        yield Case("lstsq", [a, b], torch.linalg.lstsq(a.expand(2, -1, -1), b, driver="gelsd").solution)
        normal = a.mT @ a + 0.5 * torch.eye(a.shape[-1])
        yield Case("lstsq", [a, vector], normal.inverse() @ a.mT @ vector[:, None] @ torch.ones(1), {"l2": 0.5})


def expanded_determinant(a: Tensor) -> Tensor:
    """By Laplace's expansion, which can be differentiated anywhere."""
    if len(a) == 1:
        return a[0, 0]
    minors = [torch.cat([a[1:, :j], a[1:, j + 1 :]], 1) for j in range(len(a))]
    return torch.stack([(-1) ** j * a[0, j] * expanded_determinant(minor) for j, minor in enumerate(minors)]).sum()


def determinants() -> Iterator[Case]:
    a = regular(2, 4, 4)
    yield Case("det", [a], a.det(), order=3)
    yield Case("det", [a[0, :1, :1]], a[0, 0, 0])
    yield Case("slogdet", [a], a.slogdet())
    yield Case("logdet", [a.roll(-1, -2)], a.roll(-1, -2).logdet())
    for rank in range(5):
        a = (integers(4, rank, count=5) - 2).double() @ (integers(rank, 4, count=5) - 2).double() / 4
        yield Case("det", [a], expanded_determinant(a), order=3)
        point, directions = a.clone().requires_grad_(), [reals(4, 4) for _ in range(3 - min(rank, 3))]
        result = torch.autograd.grad(expanded_determinant(point), point, create_graph=True)[0]
        for direction in directions:
            result = torch.autograd.grad(result, point, direction, create_graph=True)[0]
        yield Case("cofactors", [a, *directions], result)


def fourier() -> Iterator[Case]:
    parts, whole = torch.view_as_real, torch.view_as_complex
    for shape, axes, lengths, norm in (
        ((9, 4), [-1], [], "backward"),
        ((30,), [0], [], "ortho"),
        ((2, 7), [1], [], "forward"),
        ((5, 9), [0], [], "backward"),
        ((3, 2, 5), [2, 0], [8, 2], "ortho"),
        ((2, 3), [0, 1], [1, 11], "backward"),
    ):
        x, options = reals(*shape, 2), {"axes": axes, "lengths": lengths, "norm": norm}
        arguments = (lengths or None, axes, norm)
        yield Case("fft", [x], parts(torch.fft.fftn(whole(x), *arguments).contiguous()), options)
        yield Case("ifft", [x], parts(torch.fft.ifftn(whole(x), *arguments).contiguous()), options)
        yield Case("rfft", [x[..., 0]], parts(torch.fft.rfftn(x[..., 0], *arguments).contiguous()), options)
        yield Case("irfft", [x], torch.fft.irfftn(whole(x), *arguments), options)
    x = reals(2, 6, 2)
    result = torch.cat([torch.fft.ifft(whole(x), 4).real, torch.zeros(2, 1)], 1)
    yield Case("dft", [x], result, {"length": 4, "count": 5, "inverse": True, "real_output": True, "power": 1.0})


FAMILIES: dict[str, Callable[[], Iterator[Case]]] = {
    "matrices": matrices,
    "factorizations": factorizations,
    "spectra": spectra,
    "solves": solves,
    "determinants": determinants,
    "fourier": fourier,
}
