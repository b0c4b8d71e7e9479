"""The runtimes that start no process: our kernels, a profile of another's, and saved tensors."""

from flatbuf.errors import InputError, did_you_mean
from workbench import __version__
from workbench.inputs.runtime_name import RuntimeName
from workbench.runtimes.backend import Backend
from workbench.runtimes.base import Runtime


def _reference(name: RuntimeName, timeout: float) -> Runtime:
    from kernels_ref.executor import always
    from kernels_ref.registry import has_rule, rule_names
    from workbench.runtimes.reference import ReferenceRuntime

    if (rule := name.argument) is None:
        return ReferenceRuntime(str(name), None)
    if not has_rule(rule):
        rules = rule_names()
        hint = did_you_mean(rule, rules) or f"The rules are {', '.join(rules)}."
        raise InputError(f'Runtime "{name}": there is no rule "{rule}". {hint}')
    return ReferenceRuntime(str(name), always(rule))


def _profile(name: RuntimeName, timeout: float) -> Runtime:
    from workbench.runtimes.profiles.runtime import ProfileRuntime

    return ProfileRuntime(str(name), name.argument or "")


def _profiles() -> str:
    from workbench.runtimes.profiles.profile import shipped_names

    return f"a probed runtime, or one of {', '.join(shipped_names())}"


def _dump(name: RuntimeName, timeout: float) -> Runtime:
    from workbench.runtimes.dump import DumpRuntime

    return DumpRuntime(str(name), name.argument or "")


BACKENDS = (
    Backend(
        ("ref", "ref:RULE"),
        _reference,
        {"ref, ref:RULE": lambda: f"the reference kernels {__version__}"},
    ),
    Backend(("profile:FILE",), _profile, {"profile:FILE": _profiles}),
    Backend(("dump:PATH",), _dump, {"dump:PATH": lambda: "tensors saved elsewhere"}),
)
