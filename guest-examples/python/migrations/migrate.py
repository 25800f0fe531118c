"""Applies migrations to an SQLite database: those that the plan names, or else all.

A step that fails is run again from its start, so each file is noted in the transaction that applies it, and is
skipped from then on.
"""

import hashlib
import os
import sqlite3
import sys
from pathlib import Path

files = [Path(name) for name in os.environ.get("PLAN_FILES", "").splitlines()] or sorted(Path("db").glob("*.sql"))
Path("out").mkdir(exist_ok=True)
database = sqlite3.connect("out/app.db")
database.execute("CREATE TABLE IF NOT EXISTS migrations (name text PRIMARY KEY, sha256 text)")
applied = dict(database.execute("SELECT name, sha256 FROM migrations"))

for file in files:
    sql = file.read_text()
    digest = hashlib.sha256(sql.encode()).hexdigest()
    if str(file) in applied:
        if applied[str(file)] != digest:
            sys.exit(f"{file} has already run, and was edited. Add a new migration instead")
        continue
    try:
        with database:
            database.executescript(f"BEGIN; {sql}")
            database.execute("INSERT INTO migrations VALUES (?, ?)", (str(file), digest))
    except sqlite3.Error as error:
        sys.exit(f"{file}: {error}")
    print(f"applied {file}")
