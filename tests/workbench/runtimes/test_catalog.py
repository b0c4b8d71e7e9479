import pytest

from tests.support.cli import workbench
from workbench.runtimes.catalog import open_runtime
from workbench.support.errors import InputError


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("litret", 'Did you mean "litert"'),
        ("", "workbench runtimes"),
        ("ref:doubel", 'Did you mean "double"'),
        ("ref@qemu:pi4", "drop the place"),
        ("qemu:pi4", "litert@qemu:pi4"),
        ("litert@", "litert or litert@venv:DIR or"),
        ("litert@qemu:pi3", "qemu:pi4, qemu:pi5"),
        ("litert@venv:", "litert@venv:DIR"),
        ("micro@qemu:pi4", "qemu:pi4 runs litert"),
        ("litert@qemu:armv7", "qemu:armv7 runs tflite-runtime"),
        ("tflite-runtime:2.6", "tflite-runtime:2.7 to"),
        ("litert:2.9", "Write litert"),
        ("litert-gpu:fp8", "litert-gpu or litert-gpu:fp16"),
        ("exec", "exec:COMMAND"),
        ("exec:", "name the program"),
        ("exec:sim 'open", "no closing quotation"),
        ("exec:sim {model}", "also needs {outputs}"),
        ("delegate:", "delegate:LIBRARY"),
        ("delegate:libvx.so,fast", "OPTION=VALUE"),
        ("nnapi", "nnapi@adb:SERIAL"),
        ("gpu@ssh:board", "write gpu@adb:SERIAL"),
        ("litert-ref@adb:phone", "litert-ref@ssh:HOST\\.$"),
        ("dump:", "dump:PATH"),
    ],
)
def test_a_bad_name_says_the_way_out(name, advice):
    with pytest.raises(InputError, match=advice):
        open_runtime(name)


@pytest.mark.parametrize("place", ["ssh", "adb"])
@pytest.mark.parametrize("where", ["-V", "a b", "a;b", "$(a)", "`a`", "a\nb", "a'b"])
def test_a_host_or_serial_that_could_be_an_option_or_shell_syntax_is_refused(place, where):
    with pytest.raises(InputError, match="is not a"):
        open_runtime(f"litert@{place}:{where}")


@pytest.mark.parametrize(
    ("name", "device"),
    [
        ("ref", None),
        ("micro", None),
        ("litert@qemu:pi4", None),
        ("litert@ssh:board", "ssh:board"),
        ("tflite-runtime@ssh:pi@board", "ssh:board"),
        ("delegate:/a@b/libvx.so,cache=1@ssh:pi@board", "ssh:board"),
        ("exec:flash --to me@ssh:board", "exec:flash --to me@ssh:board"),
        ("tflite-runtime-ref:2.9", None),
        ("tosa", None),
        ("nnapi:google-edgetpu@adb:R58M", "adb:R58M"),
    ],
)
def test_naming_a_runtime_starts_nothing_and_tells_its_device(name, device, monkeypatch):
    monkeypatch.delattr("subprocess.Popen")
    with open_runtime(name) as runtime:
        assert (runtime.name, runtime.device) == (name, device)


def test_the_runtimes_command_starts_what_is_there_and_says_how_to_get_the_rest(tmp_path):
    from importlib.metadata import version

    listing = " ".join(workbench("runtimes", env={"WORKBENCH_CACHE": str(tmp_path)}).stdout.split())
    assert f"litert[-builtin|-ref] ready {version('ai-edge-litert')} on" in listing
    for what in ("micro", "tflite-runtime", "tensorflow", "tosa", "qemu:pi4", "qemu:armv7"):
        assert f"Run: workbench setup {what}" in listing
