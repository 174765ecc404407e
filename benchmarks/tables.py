"""Time the upload of a large table, and what asking for five of its rows costs the API.

python -m benchmarks.tables [--rows 1000000]

The table has 19 columns, so a million rows are stored in about 150 MiB. One column has a level for each row.
"""

import argparse
import io
import tempfile

import numpy as np
import pyarrow as pa
import pyarrow.csv
import redis

from benchmarks.harness import number, print_header, print_row, timed
from tests.support.servers import Server


def table_of(rows):
    random, file = np.random.default_rng(1), io.BytesIO()
    columns = {f"x{column}": random.normal(size=rows).round(3) for column in range(16)}
    columns["id"] = np.char.add("p", np.arange(rows).astype(str))
    columns["site"] = np.char.add("site ", random.integers(316, size=rows).astype(str))
    columns["day"] = random.integers(19_000, 20_000, rows).astype("M8[D]")
    pyarrow.csv.write_csv(pa.table(columns), file)
    return file.getvalue()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    rows = parser.parse_args().rows
    body = table_of(rows)
    with tempfile.TemporaryDirectory() as folder, Server(folder, workers=0) as server:
        upload, reply = timed(lambda: server.client.post("/v1/datasets", content=body).raise_for_status())
        path = f"{reply.headers['Location']}/rows?limit=5&offset={rows // 2}"
        with redis.Redis.from_url(server.redis_url) as connection:
            before = connection.info("stats")["total_net_output_bytes"]
            seconds = min(timed(lambda: server.client.get(path).raise_for_status())[0] for _ in range(6))
            sent = (connection.info("stats")["total_net_output_bytes"] - before) / 6
    print_header(
        "A large table", "CSV, MiB", "Stored, MiB", "Upload, s", "Five rows, ms", "Read from Redis, KiB"
    )
    print_row(
        *map(
            number,
            (len(body) / 2**20, reply.json()["stored_bytes"] / 2**20, upload, 1000 * seconds, sent / 1024),
        )
    )


if __name__ == "__main__":
    main()
