import gzip
import itertools
import json
import math

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import gputool

GRID = list(itertools.product([1, 2, 4, 8, 16, 32], range(8), range(8)))
SMALL = [(1, 2.5), (2, 1.25), (4, None)]


def bowl(a, b, c):
    return None if b == 7 else 1 + abs(math.log2(a) - 3) + (b - 5) ** 2 / 4 + abs(c - 2) / 2


@pytest.fixture
def recording(tmp_path):
    rows = [f"{a},{b},{c},{bowl(a, b, c) or ''}" for a, b, c in GRID]
    (tmp_path / "bowl.csv").write_text("\n".join(["A,B,C,time_ms", *rows]))
    return tmp_path / "bowl.csv"


def replay(path, **how):
    return gputool.tune(replay=path, **how).results[0]


def times(path):
    return [(t.parameters["BLOCK"], t.time_ms) for t in replay(path, strategy="exhaustive").trials]


def test_the_model_finds_the_bottom_of_a_bowl_sooner_than_chance(recording):
    def hits(strategy):
        runs = (replay(recording, strategy=strategy, max_trials=40, seed=seed) for seed in range(5))
        return sum(sweep.best.time_ms == 1 for sweep in runs)

    assert hits("model") == 5 and hits("random") <= 2


@pytest.mark.parametrize("strategy", ["model", "random", "exhaustive"])
def test_a_search_is_repeatable_and_covers_each_point_once(recording, strategy):
    whole = replay(recording, strategy=strategy, max_trials=1000, seed=3)
    assert sorted(tuple(trial.parameters.values()) for trial in whole.trials) == GRID
    assert replay(recording, strategy=strategy, max_trials=30, seed=3).trials == whole.trials[:30]


@pytest.mark.parametrize(
    "text",
    [
        "BLOCK,time_ms\n1,2.5\n2,1.25\n4,\n",
        '\ufeff"BLOCK","time_ms"\r\n"1","2.5"\r\n"2","1.25"\r\n"4",""\r\n,\r\n',
        "Timings;\n\nBLOCK;Time_ms\n1;2,5\n2,0;1,25\n4;\n",
        "Sweep, time_ms\nThe column time_ms is a median\nBLOCK,time_ms\n1,2.5\n2,1.25\n4,NA\n",
        "# BLOCK,time_ms\n1.0e+00,2.5e+00\n2.0e+00,1.25e+00\n4.0e+00,nan\n",
        "# BLOCK time_ms\n1 2.5\n# a remark\n2 1.25\n4 inf\n",
        "BLOCK\ttime_ms\n1\t2,5\n2\t1,250\n4\t#N/A\n",
        "BLOCK,time_ms,Status\n1,2.5,ok\n2,1.25,OK\n4,0.1,wrong\n",
        "time_ms\tBLOCK\t\n2.5\t1\t\n1.25E+00\t2\t\n\t4\t\n",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_csv_as_spreadsheets_save_it(tmp_path, text, encoding):
    content = text.encode() if encoding == "utf-8" else text.lstrip("\ufeff").encode(encoding)
    (path := tmp_path / "t.csv").write_bytes(content)
    assert times(path) == SMALL


def test_kernel_tuner_caches_and_t4_results(tmp_path):
    cache = {str(b): {"BLOCK": b, "time": t or "RuntimeFailedConfig"} for b, t in SMALL}
    text = json.dumps({"tune_params_keys": ["BLOCK"], "cache": cache})
    results = [
        {
            "configuration": {"BLOCK": block},
            "invalidity": "correct" if time else "compile",
            "measurements": [{"name": "time", "value": time and time * 1000, "unit": "us"}],
        }
        for block, time in SMALL
    ]
    from_ktt = [
        {
            **result,
            "objectives": ["TotalDuration"],
            "times": {"runtimes": [result["measurements"][0]["value"]]},
            "measurements": [
                result["measurements"][0] | {"name": "TotalDuration", "unit": "Microseconds"}
            ],
        }
        for result in results
    ]
    interrupted = text[:-2] + ","
    torn = interrupted + '\n"8": {"BLO'
    results[2] |= {"invalidity": "correct", "correctness": 0}
    for content in (
        text,
        interrupted,
        torn,
        *(json.dumps({"results": r}) for r in (results, from_ktt)),
    ):
        (path := tmp_path / "t.json.gz").write_bytes(gzip.compress(content.encode()))
        assert times(path) == SMALL


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b"BLOCK,time_ms\n1,fast\n", "line 2: time_ms is 'fast'"),
        (b"BLOCK,time_ms\n1,2\n2,1,5\n", "line 3 has 3 cells"),
        (b'BLOCK,time_ms\n1,"1,234"\n', "line 2: '1,234' is ambiguous"),
        (b"BLOCK,time_ms\n1,-2\n", "line 2: -2.0 is not a time"),
        (b"BLOCK,time_ms\n1,2\n1,3\n", "line 2 and line 3 give two times"),
        (b"BLOCK,seconds\n1,2\n", "no header with a column time_ms"),
        (b'{"results": [{"configuration": {}}]}', r"results\[0\]: 'invalidity' is missing"),
        (b"BLOCK;time_ms\n1.024;0,75\n", "line 2: '1.024' is ambiguous beside line 2: '0,75'"),
        (b"BLOCK;time_ms\n1;1.250\n2;980,5\n", "line 2: '1.250' is ambiguous beside line 3"),
        (b"BLOCK;time_ms\n1;1.250\n2;980\n", "line 2: '1.250' is ambiguous"),
        (b"BLOCK,time_ms\n1,2\n2,3\nStd dev,0.53\n", "line 4: 'Std dev' looks like a summary"),
        (b"BLOCK,time_ms\n1,2\n2,3\nMittel,2.5\n", "line 4: 'Mittel' looks like a summary"),
        (b"WAY,time_ms\nnaive,2\nTotal,2\n", "line 3: 'Total' looks like a summary"),
        (b'{"results": [{"objectives": ["energy"]}]}', "the objective is energy"),
        (b'{"cache": {', "line 1 column 12"),
        (gzip.compress(b"BLOCK,time_ms\n1,2\n")[:-9], "gzip data is damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_recording_names_the_place(tmp_path, content, complaint):
    (path := tmp_path / "t.csv").write_bytes(content)
    with pytest.raises(gputool.UsageError, match=f"t.csv: .*{complaint}"):
        replay(path)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.dictionaries(st.integers(0, 999), st.floats(1e-6, 1e6), min_size=1, max_size=8))
def test_any_timings_survive_a_csv(tmp_path, timings):
    rows = [f"{block},{time!r}" for block, time in timings.items()]
    (path := tmp_path / "t.csv").write_text("\n".join(["BLOCK,time_ms", *rows]))
    assert dict(times(path)) == timings
