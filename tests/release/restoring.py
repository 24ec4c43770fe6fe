"""Put a release's database back, on either store."""

import gzip
from pathlib import Path


def restore(release, database):
    """Returns the head of its audit, as that release gave it."""
    folder = Path(__file__).with_name(release)
    if "://" not in database:
        Path(database).write_bytes(gzip.decompress((folder / "sqlite.db.gz").read_bytes()))
        return (folder / "sqlite.head").read_text().strip()
    import psycopg

    with psycopg.connect(database) as connection:
        connection.execute(gzip.decompress((folder / "postgres.sql.gz").read_bytes()))
    return (folder / "postgres.head").read_text().strip()
