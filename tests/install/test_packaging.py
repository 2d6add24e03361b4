import zipfile
from configparser import ConfigParser

from bingped.runtime.extras import EXTRAS_BY_MODULE

ASSERT_NO_EXTRAS = f"import importlib.util as u; assert not any(map(u.find_spec, {list(EXTRAS_BY_MODULE)}))"
MAX_INSTALL_MEGABYTES = 700


def test_the_wheel_holds_every_module_and_model_and_nothing_else_at_the_top(wheel, repository):
    packages = {"bingped": "bingped", "frp": "frp", "cli": "bingped/cli", "models": "bingped/models"}
    expected = {
        f"{package}/{path.relative_to(repository / directory).as_posix()}"
        for directory, package in packages.items()
        for path in (repository / directory).rglob("*")
        if path.is_file()
    }
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == expected


def test_the_wheel_runs_from_an_empty_directory_without_torch(
    wheel, repository, create_environment, assert_finds_people, scene_dataset
):
    environment = create_environment()
    environment.install_packages(wheel)
    assert (
        int(environment.run_program("du", "-sm", environment.venv).stdout.split()[0]) <= MAX_INSTALL_MEGABYTES
    )
    environment.run_program("python", "-c", ASSERT_NO_EXTRAS)
    assert_finds_people(environment, "extract")
    assert_finds_people(environment, "detect", "--min-score", "0")
    # The clone's own packages shadow the installed ones where it is the working directory.
    program = "import frp, bingped.cli; frp.Detector.load(); print(bingped.cli.__file__)"
    process = environment.run_program("bash", "-c", 'cd "$0" && python -B -c "$1"', repository, program)
    assert process.stdout.startswith(str(repository))
    for extra, *command in (
        ("train", "train", "detector", scene_dataset, "-o", "model.npz"),
        ("export", "export", "-o", "detector.onnx"),
        ("codecs", "detect", repository / "tests" / "frames" / "photos" / "plain.heic"),
        ("train-svm", "train", "svm", scene_dataset, "-o", "model.npz"),
        ("evaluate", "evaluate", scene_dataset, scene_dataset, "--plot", "curves.png"),
        *(("evaluate", name, scene_dataset) for name in ("sweep", "ablate", "bench")),
    ):
        process = environment.run_program("bingped", *command, check=False)
        assert process.returncode == 1 and f"[{extra}]" in process.stderr, process.stderr
        assert "Traceback" not in process.stderr
    assert list(environment.directory.iterdir()) == []


def test_a_git_install_runs_from_an_empty_directory_without_torch(
    repository, create_environment, assert_finds_people
):
    environment = create_environment()
    environment.install_packages(f"git+{repository.as_uri()}")
    environment.run_program("python", "-c", ASSERT_NO_EXTRAS)
    assert_finds_people(environment, "extract")


def test_each_extra_that_an_error_names_is_declared(repository):
    setup = ConfigParser()
    setup.read(repository / "setup.cfg")
    assert {extra for extra, _ in EXTRAS_BY_MODULE.values()} <= set(setup["options.extras_require"])
