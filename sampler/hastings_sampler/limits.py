"""The sizes past which a spec is refused."""

from dataclasses import dataclass

MAX_AXES = 8


@dataclass(frozen=True)
class Limits:
    max_chains: int = 65_536
    max_dimensions: int = 20_000
    max_columns: int = 100_000
    max_draws: int = 1_000_000_000
    # Steps of one chain: burn_in + thin * draws.
    max_steps: int = 10**15
    # Characters in any one field's expressions.
    max_text: int = 100_000
    max_nesting: int = 100
    # Elements in any one array, data or computed.
    max_elements: int = 50_000_000
    # Counted operations in one evaluation of a density, or one draw of a proposal.
    max_work: int = 2_000_000_000
    # Bytes that one shard's kernel may need for its arrays.
    max_kernel_bytes: int = 4 << 30
