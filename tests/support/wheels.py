"""Tiny wheels, so that set-ups can be tested with the real pip and no package index."""

import zipfile


def write_wheel(folder, distribution, module, source="", version="1.0"):
    stem = f"{distribution.replace('-', '_')}-{version}"
    folder.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(folder / f"{stem}-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{module.replace('.', '/')}.py", source)
        metadata = f"Metadata-Version: 2.1\nName: {distribution}\nVersion: {version}\n"
        wheel.writestr(f"{stem}.dist-info/METADATA", metadata)
        wheel.writestr(f"{stem}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{stem}.dist-info/RECORD", "")
