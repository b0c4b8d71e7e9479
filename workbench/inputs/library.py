"""Where recipes are found by name."""

from pathlib import Path

RECIPE_FILE = "test.recipe"
MODEL_SUFFIXES = (".tflite", ".lite", ".circle")

_PACKAGE = Path(__file__).parents[1]
# A wheel carries the recipes inside the package; a checkout has them beside it.
_IN_WHEEL = _PACKAGE / "shipped_recipes"
SHIPPED = _IN_WHEEL if _IN_WHEEL.is_dir() else _PACKAGE.parent / "recipes"


def named_recipes(project: Path = Path()) -> dict[str, Path]:
    """Recipe files by name. Those in the project's recipes folder hide shipped ones."""
    found = {
        file.parent.name: file
        for folder in (SHIPPED, project / "recipes")
        for file in folder.glob(f"*/{RECIPE_FILE}")
    }
    return dict(sorted(found.items()))


def named_recipe(name: str) -> Path | None:
    """One of `named_recipes`, without listing them all."""
    if name != Path(name).name or name in ("", ".."):
        return None
    files = (folder / name / RECIPE_FILE for folder in (Path("recipes"), SHIPPED))
    return next((file for file in files if file.exists()), None)


def target_name(file: Path) -> str:
    return file.resolve().parent.name if file.name == RECIPE_FILE else file.stem


def summary(recipe: Path) -> str:
    """The comment on a recipe's first line, if it has one."""
    try:
        with recipe.open(encoding="utf-8-sig", errors="replace") as text:
            line = text.readline(400)
    except OSError:
        return ""
    return line.lstrip("# ").strip() if line.startswith("#") else ""
