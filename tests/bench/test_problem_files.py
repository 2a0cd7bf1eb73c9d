"""JSON Lines as people save them."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from terrarium import TerrariumError
from terrarium.lab.experiments import problems

CLEAN = '{"problem": "Où?", "solution": 1}\n{"id": "b", "problem": "a\u2028b", "solution": 0}\n'
READ = [
    {"id": 1, "problem": "Où?", "solution": 1},
    {"id": "b", "problem": "a\u2028b", "solution": 0},
]


def read(folder, content, keys=None):
    path = folder / "p.jsonl"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return problems.read_problems(path, keys or {}, ("problem", "solution"))


@pytest.mark.parametrize(
    "content",
    [CLEAN, "\ufeff" + CLEAN, CLEAN.replace("\n", "\r\n"), CLEAN.replace("\n", "\r"),
     "\n" + CLEAN.replace("\n", " \n\n"), CLEAN.rstrip()],
)  # fmt: skip
def test_ways_of_saving_give_the_same_problems(tmp_path, content):
    assert read(tmp_path, content) == READ


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no problems"),
        (CLEAN.encode("utf-16"), "Save it as UTF-8"),
        (CLEAN.encode("utf-16-le"), "Save it as UTF-8"),
        (json.dumps(READ), ":1: this is not an object"),
        (json.dumps(READ, indent=1), "(?s):1: .*one whole"),
        (CLEAN + '{"problem": "cut', ":3: "),
        ("[" * 100_000, ":1: "),
        ('{"problem": 1, "problem": 2}', "'problem' is given twice"),
        ('{"question": "?", "solution": 1}', "'problem' is missing; the line has 'question'"),
        ('{"problem": "?", "solution": null}', "'solution' is missing"),
        (CLEAN + '{"id": "b", "problem": "?", "solution": 1}', ":3: the id 'b' is on line 2 too"),
        (CLEAN + '{"scenario": "survival", "seed": 1}', ":3: worlds and questions are mixed"),
        ('{"scenario": "survival"}', "'seed' is missing"),
        ('{"scenario": "survival", "seed": true}', '"seed" must be a whole number'),
        ('{"scenario": "survival", "seed": 1, "ticks": -1}', '"ticks" must be a whole number'),
        ('{"scenario": 1, "seed": 1}', '"scenario" must be a name'),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_mistake_is_named_with_its_line(tmp_path, content, message):
    with pytest.raises(TerrariumError, match=message):
        read(tmp_path, content)


def test_a_data_sets_own_fields_win_over_ones_with_the_standard_names(tmp_path):
    line = '{"scenario": "At a lake", "q": "?", "solution": "the working", "a": 4}'
    (problem,) = read(tmp_path, line, {"problem": "q", "solution": "a"})
    assert (problem["problem"], problem["solution"]) == ("?", 4)
    assert not problems.is_world(problem)


@pytest.mark.parametrize("empty", ["null", "NaN"])
def test_a_field_that_is_mapped_cannot_be_empty(tmp_path, empty):
    (tmp_path / "p.jsonl").write_text(f'{{"problem": "?", "answer": {empty}}}')
    with pytest.raises(TerrariumError, match=":1: the field 'answer' is missing"):
        problems.read_problems(tmp_path / "p.jsonl", {"solution": "answer"}, ("problem",))


def test_a_world_written_by_a_data_frame(tmp_path):
    (problem,) = read(tmp_path, '{"scenario": "survival", "seed": 7.0, "ticks": null}')
    assert problem == {"id": 1, "scenario": "survival", "seed": 7}
    assert type(problem["seed"]) is int


def test_a_file_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(problems, "MAX_FILE_BYTES", 10)
    with pytest.raises(TerrariumError, match="the limit is 10 bytes"):
        read(tmp_path, CLEAN)


def test_any_text_comes_back_as_it_was_written(tmp_path):
    @given(st.lists(st.text(), min_size=1), st.booleans())
    def check(texts, escaped):
        written = ({"problem": text, "solution": text} for text in texts)
        content = "\n".join(json.dumps(each, ensure_ascii=escaped) for each in written)
        assert [problem["problem"] for problem in read(tmp_path, content)] == texts

    check()
