"""How the time and memory of reading prompts grow with a file's rows."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas

from benchmarks.watching import watch

SIZES = (1, 20_000, 200_000)
WRITERS: dict[str, Callable[[Any, Path], object]] = {
    "txt": lambda frame, path: path.write_text("\n".join(frame["prompt"])),
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "json": lambda frame, path: frame.to_json(path, orient="records"),
    "jsonl.gz": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "parquet": lambda frame, path: frame.to_parquet(path),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False),
}
READ = """
import sys
from kdps.prompts.sources import read_prompts
from kdps.options.groups import Selection
assert len(read_prompts(sys.argv[1], Selection(), print)) == int(sys.argv[2])
"""


def main() -> None:
    print("| Format |", *(f"{size:,} rows |" for size in SIZES))
    print("|---" * (len(SIZES) + 1) + "|")
    with tempfile.TemporaryDirectory() as folder:
        for ending, write in WRITERS.items():
            cells = []
            for size in SIZES:
                prompts = [f"Question {n}: {'what, then, comes next? ' * 8}" for n in range(size)]
                write(
                    pandas.DataFrame({"prompt": prompts, "id": range(size)}),
                    path := Path(folder, f"p.{ending}"),
                )
                usage = watch("-c", READ, path, size)
                cells.append(f"{usage.seconds:.1f} s, {usage.gigabytes:.2f} GB |")
            print(f"| {ending} |", *cells, flush=True)


if __name__ == "__main__":
    main()
