"""The progress bar of the client and the command line."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

# Takes the fraction done, and a few words on what is going on.
Report = Callable[[float, str], None]

# Work that ends sooner than this never shows a bar.
DELAY_SECONDS = 0.2


@contextmanager
def progress_bar(shown: bool) -> Iterator[Report]:
    if not shown:
        yield lambda fraction, activity: None
        return
    from tqdm import tqdm

    layout = "{percentage:3.0f}%|{bar:30}| {elapsed} {desc}"
    with tqdm(total=1, bar_format=layout, delay=DELAY_SECONDS, miniters=0, leave=False) as bar:

        def report(fraction: float, activity: str) -> None:
            bar.set_description_str(activity.replace("burn_in", "burn-in"), refresh=False)
            bar.update(fraction - bar.n)

        yield report
