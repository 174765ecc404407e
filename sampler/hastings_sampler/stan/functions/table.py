"""The table that this package's modules fill."""

from hastings_sampler.stan.signatures import Table

TABLE = Table()
VECTORS = "vector|row_vector"
ROW = f"{VECTORS}|real[]"
