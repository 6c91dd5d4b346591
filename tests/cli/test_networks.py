import re

import pytest

import gemmlab
from tests.cli.conftest import KERNEL
from tests.workloads.test_from_gguf import write

TABLE = "My net\nName;M;N;K;Count;Op\nstem;12;8;9;2;\nfc;1;10;8;1;\npool;8;;9;1;mean\n"


@pytest.fixture(autouse=True)
def table(tmp_path, opencl):
    (tmp_path / "layers.csv").write_text(TABLE, "utf-8-sig")


def test_tune_writes_a_survey_its_winners_and_its_report(cli, tmp_path):
    done = cli("tune layers.csv -v naive -d opencl --trials 1 -o out --csv best.csv --json")
    assert done.code == 0
    (device,) = done.json["devices"]
    assert gemmlab.Config.from_dict(device["best"]["gemm"]) == gemmlab.load_survey("out").best
    assert gemmlab.Workload.from_csv("best.csv").counts == [2, 1, 1]
    assert cli("report out").out.strip().endswith("report.html")
    assert "Best single configuration" in (tmp_path / "out/report.html").read_text()


def test_run_and_trace_take_each_layer_that_the_kernel_is_for(cli, kernel_files):
    done = cli("run layers.csv -d opencl --json")
    assert [(x["names"], x["check"]["status"]) for x in done.json] == [
        ([name], "pass") for name in ("stem", "fc", "pool")
    ]
    done = cli("run layers.csv mine.cl --define SHORT=1")
    assert (done.code, done.out.count("== "), "== stem, count 2" in done.out) == (1, 2, True)
    done = cli("trace layers.csv -v naive -d opencl --layer fc --json")
    assert done.json["problem"]["n"] == 10


def test_bench_holds_a_contest_on_each_layer(cli):
    done = cli("bench layers.csv -d opencl --peer numpy --rounds 1 --json")
    assert (done.code, len(done.json["contests"])) == (0, 3)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("run layers.csv -o c.npy", "choose it with --layer"),
        ("run layers.csv --layer stim", "the nearest are stem"),
        ("run layers.csv 64", "no operands beside it"),
        ("run layers.csv --op sum", "--op is not for a network"),
        ("run resnet50 --size batch=1", "--size is for an ONNX model"),
        ("run transformer -v tree", "no layer for a reduce kernel"),
        ("run 64 --layer fc", "--layer is for a network"),
        ("run model.onnx", "there is no file model.onnx"),
        ("tune layers.csv --csv layers.csv", "would be overwritten"),
        ("tune 8 --csv layers.csv/trials.csv", "cannot write"),
        ("tune 8 --report page.txt", "ends in .html"),
        ("tune layers.csv --scheduler nonsense://x", "cannot reach a Dask scheduler"),
        ("run 64 kernel.txt", "kernel.txt is neither part of a shape nor a kernel's file"),
        ("run 0x0x99999999999999999999", "is too long"),
    ],
)
def test_a_slip_is_refused_before_any_work(cli, line, cause):
    done = cli(line)
    assert (done.code, done.out) == (2, "")
    assert cause in done.err


def test_an_output_may_be_named_after_a_shipped_network_or_a_built_in_kernel(cli):
    line = "tune mobilenet --layer avgpool -v serial -d opencl --trials 1 -o"
    for name in ("mobilenet", "serial"):
        assert cli(line, name).code == 0
        assert gemmlab.load_study(name).best


def test_a_tilde_that_the_shell_left_does_not_hide_an_input(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert "would be overwritten" in cli("tune layers.csv --csv=~/layers.csv").err
    assert cli("run 4 -d opencl --output=~/c.npy").code == 0
    assert (tmp_path / "c.npy").exists()


def test_one_layer_in_a_format_that_is_lacking_says_so(cli, tmp_path):
    write(tmp_path / "m.gguf", {"a.weight": ("Q6_K", 4, 256), "b.weight": ("F16", 4, 8)})
    assert "Q6_K as q8_0" in cli("run m.gguf --layer a.weight -d opencl").err
    assert "Q6_K" not in cli("run m.gguf --layer b.weight -d opencl").err


def test_the_code_of_a_survey_makes_a_kernel_file_again(cli, tmp_path):
    (tmp_path / "mine.cl").write_text(KERNEL.replace(" - SHORT", ""), "utf-8")
    (tmp_path / "net.csv").write_text("M,N,K\n4,4,4\n")
    cli("tune net.csv -v mine.cl -d opencl --trials 1 -o survey")
    code, names = gemmlab.load_survey(tmp_path / "survey").code, {"gemmlab": gemmlab}
    source, call = re.search(r"# (source = .*)\n# (.*)", code).groups()
    exec(source, names)
    assert repr(eval(call, names).name) in code


def test_a_gguf_model_is_tuned_and_run_in_its_own_formats(cli, tmp_path):
    write(tmp_path / "m.gguf", {"a.weight": ("Q4_0", 16, 64), "b.weight": ("F16", 4, 8)})
    (device,) = cli("tune m.gguf --size tokens=2 -d opencl --trials 1 --json").json["devices"]
    assert [(x["problem"]["m"], x["config"]["precision"]) for x in device["layers"]] == [
        (2, "q4_0"),
        (2, "mixed"),
    ]
    one = cli("compare m.gguf --layer a.weight -v naive -d opencl --json").json
    assert one["best"]["precision"] == "q4_0"
    assert "in q4_0" not in cli("compare m.gguf -v naive -d opencl -p fp32").out
    assert "q4_0" in cli("run m.gguf -d opencl").out
    contests = cli("bench m.gguf -d opencl --peer numpy --rounds 1 --json").json["contests"]
    assert [contest["precision"] for contest in contests] == ["q4_0", "mixed"]
