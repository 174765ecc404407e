"""The language of written targets, custom proposals and derived columns.

Text is parsed to a syntax tree and lowered to graph values. It is never executed, and none of it reaches the
generated code.
"""

from hastings_sampler.language.derived import Derived, build_derived

__all__ = ["Derived", "build_derived"]
