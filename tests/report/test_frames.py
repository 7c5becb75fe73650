import random
from itertools import takewhile

from kdps.report.frames import Frame


def shared(rows):
    return [column[0] for column in takewhile(lambda column: len(set(column)) == 1, zip(*rows, strict=False))]


def test_a_frame_is_the_lines_that_all_prompts_share_but_one_line_of_each():
    rng = random.Random(0)
    for _ in range(2000):
        rows = [
            rng.choices(["", "a", "aa"], [1, 6, 1], k=rng.randint(1, 5)) for _ in range(rng.randint(2, 3))
        ]
        prompts = ["\n".join(row) for row in rows]
        first = shared(row[:-1] for row in rows)
        last = shared(row[len(first) + 1 :][::-1] for row in rows)[::-1]
        expected = "".join(f"{line}\n" for line in first), "".join(f"\n{line}" for line in last)
        frame = Frame.of(prompts)
        assert frame == (expected if len(set(prompts)) > 1 else ("", ""))
        assert [frame.start + frame.inside(prompt) + frame.end for prompt in prompts] == prompts
