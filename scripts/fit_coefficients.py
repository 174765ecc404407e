"""Prints graph/functions/coefficients.py: near-minimax fits, by interpolation at Chebyshev points.

python scripts/fit_coefficients.py > sampler/hastings_sampler/graph/functions/coefficients.py
"""

from mpmath import mp

mp.dps = 120
DIGAMMA_ROOT = mp.findroot(mp.digamma, 1.46)


def chebyshev_points(low, high, count):
    return [(low + high + (high - low) * mp.cospi(mp.mpf(2 * k + 1) / (2 * count))) / 2 for k in range(count)]


def polynomial(function, low, high, terms):
    points = chebyshev_points(mp.mpf(low), mp.mpf(high), terms)
    powers = [[x**k for k in range(terms)] for x in points]
    return list(mp.lu_solve(powers, [function(x) for x in points]))


def ratio(function, top, bottom):
    """Of x - 1, for x in [1, 8]. The points are spaced by log x, as the nearest singularity is at 0."""
    points = [mp.exp(t) for t in chebyshev_points(mp.mpf(0), mp.log(8), top + bottom - 1)]
    rows = [
        [(x - 1) ** k for k in range(top)] + [-function(x) * (x - 1) ** k for k in range(1, bottom)]
        for x in points
    ]
    solution = list(mp.lu_solve(rows, [function(x) for x in points]))
    return solution[:top], [1, *solution[top:]]


def in_square(function, reach, terms):
    return polynomial(lambda z: function(mp.sqrt(z)), 0, mp.mpf(reach) ** 2, terms)


def mills(t):
    z = 4 * (1 + t) / (1 - t)
    return (1 + z) * mp.ncdf(-z) * mp.exp(z * z / 2)


def stirling(w):
    x = 1 / w
    return (mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2) * x


def two_over_pi():
    with mp.workprec(1400):
        bits = int(2 / mp.pi * 2 ** (64 * 19))
    return [((bits >> 64 * k) + 2**63) % 2**64 - 2**63 for k in reversed(range(20))]


def parts(value, *widths):
    found = []
    for width in widths:
        with mp.workprec(width):
            found.append(+value)
        value -= found[-1]
    return found


LGAMMA = ratio(lambda x: mp.loggamma(x) / ((x - 1) * (x - 2)), 9, 10)
DIGAMMA = ratio(lambda x: mp.digamma(x) / (x - DIGAMMA_ROOT), 9, 10)
TABLES = {
    "ATANH": (
        "(2 atanh(s) - 2 s) / s^3 in s^2, for |s| <= 0.172.",
        in_square(lambda s: 2 * (mp.atanh(s) - s) / s**3, 0.172, 8),
    ),
    "SINE": (
        "(sin(r) - r) / r^3 in r^2, for |r| <= pi / 4.",
        in_square(lambda r: (mp.sin(r) - r) / r**3, 0.786, 7),
    ),
    "COSINE": (
        "(cos(r) - 1) / r^2 in r^2, for |r| <= pi / 4.",
        in_square(lambda r: (mp.cos(r) - 1) / r**2, 0.786, 7),
    ),
    "ATAN": (
        "(atan(t) - t) / t^3 in t^2, for |t| <= 1/2.",
        in_square(lambda t: (mp.atan(t) - t) / t**3, 0.5, 13),
    ),
    "ERF": ("erf(x) / x - 1 in x^2, for |x| <= 1.", in_square(lambda x: mp.erf(x) / x - 1, 1, 13)),
    "MILLS": ("(1 + z) Phi(-z) exp(z^2 / 2) in (z - 4) / (z + 4), for z >= 0.", polynomial(mills, -1, 1, 26)),
    "LGAMMA_TOP": ("lgamma(x) / ((x - 1) (x - 2)) as a ratio in x - 1, for 1 <= x <= 8.", LGAMMA[0]),
    "LGAMMA_BOTTOM": ("", LGAMMA[1]),
    "STIRLING": (
        "x (lgamma(x) - (x - 1/2) log(x) + x - log(2 pi) / 2) in 1 / x^2, for x >= 8.",
        in_square(stirling, 1 / 8, 6),
    ),
    "DIGAMMA_ROOT": ("The positive zero of digamma, as a sum.", parts(DIGAMMA_ROOT, 53, 53)),
    "DIGAMMA_TOP": ("digamma(x) / (x - root) as a ratio in x - 1, for 1 <= x <= 8.", DIGAMMA[0]),
    "DIGAMMA_BOTTOM": ("", DIGAMMA[1]),
    "DIGAMMA_TAIL": (
        "x^2 (log(x) - 1 / (2 x) - digamma(x)) in 1 / x^2, for x >= 8.",
        in_square(lambda w: (-mp.log(w) - w / 2 - mp.digamma(1 / w)) / w**2, 1 / 8, 6),
    ),
    "HALF_PI": ("pi / 2 as a sum. The first two parts have 33 bits.", parts(mp.pi / 2, 33, 33, 53)),
    "LOG10_E": ("1 / log(10) as a sum. The first part has 26 bits.", parts(1 / mp.log(10), 26, 53)),
}

if __name__ == "__main__":
    print('"""Written by scripts/fit_coefficients.py. Polynomials start with their constant term."""\n')
    for name, (meaning, values) in TABLES.items():
        print(f"# {meaning}\n" * bool(meaning) + f"{name} = (")
        print("".join(f"    {float(value)!r},\n" for value in values) + ")")
    print("# The bits of 2 / pi after 64 zeros, as signed words.\nTWO_OVER_PI = (")
    print("".join(f"    {word},\n" for word in two_over_pi()) + ")")
